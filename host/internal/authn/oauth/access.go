package oauth

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/grant"
)

const (
	maxCheckedTokens = 4096
	// recheckAfter is how long an access token may outlive its family.
	recheckAfter = time.Second
)

var (
	errWithdrawn = fmt.Errorf("%w: it was replaced or withdrawn", grant.ErrBadToken)
	errExpired   = fmt.Errorf("%w: it has expired", grant.ErrBadToken)
	errElsewhere = fmt.Errorf("%w: it was issued for another URL", grant.ErrBadToken)
)

// checkedToken is an access token that the store knew at some time.
type checkedToken struct {
	ticket
	family *family
	at     time.Time
}

// IsAccessToken reports whether a bearer token has the form of those issued here.
func IsAccessToken(token string) bool { return strings.HasPrefix(token, string(accessKind)) }

// Authenticate finds the grant that an access token stands for at the request's URL.
// An error that is not grant.ErrBadToken means that the gateway cannot tell.
func (s *Server) Authenticate(r *http.Request, token string) (*grant.Grant, error) {
	c, err := s.checkAccess(r.Context(), token)
	switch {
	case err != nil:
		return nil, err
	case !s.Now().Before(c.Expires):
		return nil, errExpired
	case c.family.Resource != resourceAt(s.issuer(r), r.URL.Path):
		return nil, errElsewhere
	}
	return s.Grants.Resume(c.grantID(), c.family.Fingerprint)
}

// checkAccess reads the store at most once a second for a good token, and never
// for a forged or expired one.
func (s *Server) checkAccess(ctx context.Context, token string) (c checkedToken, err error) {
	hash, now := digest(token), s.Now()
	if known, ok := s.checked.Get(hash); ok && now.Sub(known.at).Abs() < recheckAfter {
		return known, nil
	}
	if !s.signer.open(accessKind, token, &c.ticket) {
		return c, grant.ErrBadToken
	}
	if !now.Before(c.Expires) {
		return c, errExpired
	}
	if c.family, _, err = s.standing(ctx, c.ticket); err != nil {
		return c, err
	}
	if !slices.Contains(c.family.Access, hash) {
		return c, errWithdrawn
	}
	c.at = now
	s.checked.Add(hash, c)
	return c, nil
}

// standing finds a ticket's family and grant, if both are alive.
func (s *Server) standing(ctx context.Context, t ticket) (*family, *grant.Grant, error) {
	f, err := families.Decode(s.Store.Get(ctx, space, t.Family))
	if err != nil {
		return nil, nil, err
	}
	if f == nil || !s.Now().Before(f.Expires) {
		return nil, nil, errWithdrawn
	}
	grant, err := s.Grants.Resume(t.grantID(), f.Fingerprint)
	return f, grant, err
}
