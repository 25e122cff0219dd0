package upstream

import (
	"cmp"
	"context"
	"errors"

	"github.com/toolgate-mcp/toolgate/host/internal/wire"
	"github.com/toolgate-mcp/toolgate/host/internal/wire/budget"
)

// inbox counts the message that is being read from a server, and passes on what is not a reply.
type inbox struct {
	budget.Meter
	conn      *conn
	transport transport
	on        *exchange // whose stream is being read, if any
}

// newInbox charges the grant of the exchange, which may be nil, or else that of the
// connection. What is read from a shared one is the connection's own until it is
// known whose it is, so that its reader waits for no grant.
func (c *conn) newInbox(ctx context.Context, t transport, on *exchange) inbox {
	owner := cmp.Or(c.link.key.grant, c.id)
	if on != nil && on.claim != nil {
		owner = on.claim.Body.Owner
	}
	return inbox{budget.Meter{Owner: owner, Wait: ctx, Paced: c.server.URL != ""}, c, t, on}
}

func (in *inbox) Bounds() (size int64, depth int) {
	bounds := in.conn.bounds()
	return bounds.ResponseSize, bounds.JSONDepth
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
