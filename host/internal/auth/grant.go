// Package auth turns credentials into grants, and makes, rotates and revokes them.
package auth

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"
)

// ErrBadToken means that the credentials are at fault, and not the gateway.
var ErrBadToken = errors.New("the token is not valid")

var (
	errRevoked = fmt.Errorf("%w: its grant was revoked", ErrBadToken)
	errExpired = fmt.Errorf("%w: its grant has expired", ErrBadToken)
	errChanged = errors.New("the grant was rotated, changed or removed")
)

// Grant is one agent's identity. It is never modified: a change makes a new one.
type Grant struct {
	Name string
	// ID is what quotas, sessions and handles belong to. It outlives rotation and
	// restarts, and is new when a name is used again.
	ID       string
	Upstream string
	Policy   string // an absolute path, "builtin:NAME", or empty for the upstream's
	Labels   map[string]string
	Created  time.Time // zero for a declared grant that no gateway has served
	Expires  time.Time // zero for never
	Declared bool
	Revoked  bool

	hash string
	ctx  context.Context // set by a Directory
	end  context.CancelCauseFunc
}

// Context ends when the token is revoked, rotated or expires, or when the grant
// is removed or changed; its cause says why. For a grant that did not come from
// a Directory it never ends.
func (g *Grant) Context() context.Context {
	if g.ctx == nil {
		return context.Background()
	}
	return g.ctx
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

func (g *Grant) expired() bool { return !g.Expires.IsZero() && !time.Now().Before(g.Expires) }

// refusal is why the grant's token does not work, or nil.
func (g *Grant) refusal() error {
	switch {
	case g.Revoked:
		return errRevoked
	case g.expired():
		return errExpired
	}
	return nil
}

func (g *Grant) start() {
	g.ctx, g.end = context.WithCancelCause(context.Background())
	if !g.Expires.IsZero() {
		timer := time.AfterFunc(time.Until(g.Expires), func() { g.end(errExpired) })
		context.AfterFunc(g.ctx, func() { timer.Stop() })
	}
}

func (g *Grant) same(other *Grant) bool {
	return g.ID == other.ID && g.hash == other.hash && g.Revoked == other.Revoked &&
		g.Upstream == other.Upstream && g.Policy == other.Policy &&
		g.Expires.Equal(other.Expires) && maps.Equal(g.Labels, other.Labels)
}
