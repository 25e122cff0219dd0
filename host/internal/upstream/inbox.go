package upstream

import (
	"cmp"
	"context"
	"errors"

	"github.com/toolgate-mcp/toolgate/host/internal/wire"
	"github.com/toolgate-mcp/toolgate/host/internal/wire/budget"
)

// inbox counts the message that is being read from a server.
type inbox struct {
	budget.Meter
	conn *conn
}

// newInbox charges the grant of the request, which may be nil, or else that of the
// connection. What is read from a shared one is the connection's own until it is
// known whose it is, so that its reader waits for no grant.
func (c *conn) newInbox(ctx context.Context, r *request) inbox {
	owner := cmp.Or(c.link.key.grant, c.id)
	if r != nil && r.claim != nil {
		owner = r.claim.Body.Owner
	}
	return inbox{budget.Meter{Owner: owner, Wait: ctx, Paced: c.server.URL != ""}, c}
}

// Resize looks the budget up each time, since a reader is older than its first client.
func (in *inbox) Resize(size int64) error {
	in.Budget = in.conn.traffic.budget.Load()
	return in.Meter.Resize(size)
}

// explainBound words a bound that a reply has met, and is nil for any other error.
func (c *conn) explainBound(err error) error {
	if errors.Is(err, wire.ErrTooLarge) {
		return c.errTooLarge()
	}
	if reason, ok := errors.AsType[budget.NoRoom](err); ok {
		return wire.Errorf(wire.CodePastBound, "the request ran, but its reply was dropped: %v", reason)
	}
	return nil
}
