// Package grant knows who may call: it turns credentials into grants, makes, rotates
// and revokes them, and keeps the freezes that stop their calls.
package grant

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync/atomic"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
)

// ErrBadToken means that the credentials are at fault, and not the gateway.
var ErrBadToken = errors.New("the token is not valid")

var (
	errRevoked = fmt.Errorf("%w: its grant was revoked", ErrBadToken)
	errExpired = fmt.Errorf("%w: its grant has expired", ErrBadToken)
	errClosed  = fmt.Errorf("%w: its grant's token file cannot be used; the operator can see why in 'toolgate status'", ErrBadToken)
	errChanged = errors.New("the grant was rotated, removed or given another upstream")
)

// Ended is the refusal of a token that once worked.
type Ended struct {
	error
	Grant  string // empty if the name is no longer known
	Status string // "revoked" or "expired"
}

func (e Ended) Unwrap() error { return e.error }

// Grant is one agent's identity. It is never modified: a change makes a new one.
type Grant struct {
	Name string
	// ID is what quotas, sessions and handles belong to. It outlives rotation and
	// restarts, and is new when a name is used again.
	ID        string
	Upstream  string
	Policy    string // an absolute path, "builtin:NAME", or empty for the upstream's
	Labels    map[string]string
	Created   time.Time // zero for a declared grant that no gateway has served
	Expires   time.Time // zero for never
	TokenFile string    // of a declared grant
	Declared  bool
	Revoked   bool

	hash   string
	closed bool  // its token file cannot be used
	life   *life // nil unless a gateway serves it
}

// life is what the versions of a grant share while its token is good.
type life struct {
	ctx    context.Context
	end    context.CancelCauseFunc
	latest atomic.Pointer[Grant]
	expiry *time.Timer // guarded by the Directory's lock
}

// Context ends when the token is revoked, rotated or expires, or when the grant is
// removed or given another upstream; its cause says why. For a grant that no gateway
// serves it never ends.
func (g *Grant) Context() context.Context {
	if g.life == nil {
		return context.Background()
	}
	return g.life.ctx
}

// Latest is the grant with the policy, labels and expiry that it has now.
func (g *Grant) Latest() *Grant {
	if g.life == nil {
		return g
	}
	return g.life.latest.Load()
}

// Status is "active", "revoked" or "expired".
func (g *Grant) Status() string {
	switch {
	case g.Revoked:
		return "revoked"
	case g.expired():
		return "expired"
	}
	return "active"
}

func (g *Grant) active() bool { return !g.Revoked && !g.expired() }

func (g *Grant) expired() bool { return !g.Expires.IsZero() && !time.Now().Before(g.Expires) }

// refusal is why the grant's token does not work, or nil.
func (g *Grant) refusal() error {
	switch {
	case g.Revoked:
		return Ended{errRevoked, g.Name, "revoked"}
	case g.expired():
		return Ended{errExpired, g.Name, "expired"}
	case g.closed:
		return errClosed
	}
	return nil
}

// succeed makes g the latest version of old, which may be nil. What runs under old
// goes on, unless the token has stopped working or leads elsewhere.
func (g *Grant) succeed(old *Grant) {
	if old != nil && old.ID == g.ID && old.Upstream == g.Upstream && g.refusal() == nil && old.Context().Err() == nil {
		g.life = old.life
	} else {
		g.life = new(life)
		g.life.ctx, g.life.end = context.WithCancelCause(context.Background())
	}
	g.life.latest.Store(g)
	g.life.stopTimer()
	if err := g.refusal(); err != nil {
		g.life.end(err)
	} else if !g.Expires.IsZero() {
		g.life.expiry = time.AfterFunc(time.Until(g.Expires), func() { g.life.end(errExpired) })
	}
}

func (l *life) stopTimer() {
	if l.expiry != nil {
		l.expiry.Stop()
	}
}

func (l *life) stop(cause error) {
	l.stopTimer()
	l.end(cause)
}

func (g *Grant) same(other *Grant) bool {
	return g.ID == other.ID && g.Revoked == other.Revoked && g.closed == other.closed &&
		g.Upstream == other.Upstream && g.Policy == other.Policy && g.TokenFile == other.TokenFile &&
		g.Expires.Equal(other.Expires) && maps.Equal(g.Labels, other.Labels)
}

// As is a declared grant as that configuration has it, which during a reload may be the
// previous one. It is nil if that one has no such grant, or has it on another upstream.
func (g *Grant) As(cfg *config.Config) *Grant {
	if !g.Declared {
		return g
	}
	switch d := cfg.Grants[g.Name]; {
	case d == nil || d.Upstream != g.Upstream:
		return nil
	case d.Policy != g.Policy || !maps.Equal(d.Labels, g.Labels):
		other := *g
		other.Policy, other.Labels = d.Policy, d.Labels
		return &other
	}
	return g
}

// View is a grant as the commands and the admin API show it.
type View struct {
	Name      string            `json:"name"`
	Token     string            `json:"token,omitzero"` // only from create and rotate
	ID        string            `json:"id,omitzero"`
	Status    string            `json:"status"`
	Upstream  string            `json:"upstream"`
	Policy    string            `json:"policy,omitzero"`
	Labels    map[string]string `json:"labels"`
	Declared  bool              `json:"declared"`
	TokenFile string            `json:"token_file,omitzero"`
	Created   time.Time         `json:"created,omitzero"`
	Expires   time.Time         `json:"expires,omitzero"`
}

// View shows g, with its token if that was just made.
func (g *Grant) View(token string) View {
	return View{
		Name: g.Name, Token: token, ID: g.ID, Status: g.Status(), Upstream: g.Upstream, Policy: g.Policy,
		Labels: g.Labels, Declared: g.Declared, TokenFile: g.TokenFile, Created: g.Created, Expires: g.Expires,
	}
}

// Summary is what the audit log says of a grant that was changed.
func (g *Grant) Summary() string {
	summary := "upstream " + cmp.Or(g.Upstream, "-")
	if g.Policy != "" {
		summary += ", policy " + g.Policy
	}
	return summary
}

// subjectPrefix has a character that no stored grant's ID has.
const subjectPrefix = "jwt-"

// Subject is someone whom an identity provider vouches for.
type Subject struct {
	Provider string // its name in the configuration
	Issuer   string
	Name     string
}

// ID is the same on every gateway, and outlives a renaming of the provider.
func (s Subject) ID() string {
	return subjectPrefix + hashToken(hashToken(s.Issuer) + s.Name)[:32]
}

// Grant is the subject's grant, whose Context is ctx. No stored grant has its
// name, since those have no colon.
func (s Subject) Grant(ctx context.Context, upstream, policy string, labels map[string]string) *Grant {
	g := &Grant{Name: s.Provider + ":" + s.Name, ID: s.ID(), Upstream: upstream, life: &life{ctx: ctx}}
	return g.Remap(policy, labels)
}

// Remap is the next version of a subject's grant. What runs under g goes on.
func (g *Grant) Remap(policy string, labels map[string]string) *Grant {
	next := *g
	next.Policy, next.Labels = policy, labels
	next.life.latest.Store(&next)
	return &next
}

// IsSubject reports whether a grant's ID is a Subject's, which no Directory knows.
func IsSubject(id string) bool { return strings.HasPrefix(id, subjectPrefix) }
