package oauth

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

const (
	space        = "oauth"
	familyFormat = 1
	codeLifetime = 2 * time.Minute
	maxFamilies  = 64 // per grant
)

// family is one consent and the tokens that descend from it. Its key in the store
// is the grant's ID, a slash and a random part.
type family struct {
	Format      int       `json:"format"`
	Fingerprint string    `json:"grant_fingerprint"`
	Client      string    `json:"client_sha256"`
	Redirect    string    `json:"redirect"`
	Challenge   string    `json:"challenge"`
	Resource    string    `json:"resource"`
	Next        string    `json:"next_sha256"`   // the code or refresh token that is not yet spent
	Access      []string  `json:"access_sha256"` // the last two, for requests that overlap a refresh
	Used        time.Time `json:"used"`
	Expires     time.Time `json:"expires"`
}

var families = store.Codec[family]{Noun: "OAuth consent", Newest: familyFormat, FormatOf: func(f *family) int { return f.Format }}

// ticket is what a code or token holds. The signature shows that it was once issued,
// so reuse is seen without a list of spent ones. The secret, of which the store has
// only a hash, keeps someone who has read the store from making one that works.
type ticket struct {
	Family  string    `json:"f"`
	Secret  string    `json:"s"`
	Expires time.Time `json:"e,omitzero"` // of an access token
}

func (t ticket) grantID() string { return t.Family[:strings.LastIndexByte(t.Family, '/')] }

func (s *Server) mint(k kind, key string, expires time.Time) string {
	return s.signer.sign(k, ticket{key, rand.Text(), expires.UTC()})
}

// startFamily returns the authorization code.
func (s *Server) startFamily(ctx context.Context, req *request, grant *grant.Grant) (string, error) {
	key, now := grant.ID+"/"+rand.Text(), s.Now()
	code := s.mint(codeKind, key, time.Time{})
	f := &family{
		Format: familyFormat, Fingerprint: grant.Fingerprint(), Client: req.Client, Redirect: req.Redirect,
		Challenge: req.Challenge, Resource: req.Resource, Next: digest(code), Used: now, Expires: now.Add(codeLifetime),
	}
	return code, s.Store.Update(ctx, space, func(tx store.Tx) error {
		live, err := prune(tx, grant.ID+"/", now)
		if err != nil {
			return err
		}
		if len(live) >= maxFamilies {
			idlest := slices.MinFunc(slices.Collect(maps.Keys(live)), func(a, b string) int { return live[a].Used.Compare(live[b].Used) })
			if err := tx.Delete(idlest); err != nil {
				return err
			}
		}
		return tx.Put(key, rawjson.Encode(f))
	})
}

// Sweep deletes the families that have expired.
func (s *Server) Sweep(ctx context.Context) error {
	return s.Store.Update(ctx, space, func(tx store.Tx) error {
		_, err := prune(tx, "", s.Now())
		return err
	})
}

// prune deletes the expired families under a prefix, and has the rest.
func prune(tx store.Tx, prefix string, now time.Time) (map[string]*family, error) {
	live, err := families.DecodeAll(tx.List(prefix))
	if err != nil {
		return nil, err
	}
	for key, f := range live {
		if now.Before(f.Expires) {
			continue
		}
		if err := tx.Delete(key); err != nil {
			return nil, err
		}
		delete(live, key)
	}
	return live, nil
}

const (
	writeBurst      = 100
	writesPerSecond = 1
	maxPacedGrants  = 4096
)

var errTooFast = refusal{"temporarily_unavailable", "this grant has had too many consents and refreshes; send the same request again in a second"}

// mayWrite counts a consent or a refresh, each of which costs a durable write.
func (s *Server) mayWrite(grant *grant.Grant) bool {
	limiter := rate.NewLimiter(writesPerSecond, writeBurst)
	if known, ok, _ := s.writes.PeekOrAdd(grant.ID, limiter); ok {
		limiter = known
	}
	return limiter.AllowN(s.Now(), 1)
}
