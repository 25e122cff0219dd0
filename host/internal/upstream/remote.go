package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/toolgate-mcp/toolgate/host/internal/mcphttp"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// remote is the Streamable HTTP transport.
type remote struct {
	conn    *conn
	ended   context.Context
	client  *mcphttp.Client
	session atomic.Pointer[mcphttp.Session] // what the handshake has settled so far
}

// newRemote builds its headers from scratch: nothing of the client's goes upstream.
func newRemote(ended context.Context, c *conn) (*remote, error) {
	header := http.Header{"User-Agent": {"toolgate"}}
	for name, value := range c.server.Headers {
		header.Set(name, value)
	}
	client, err := c.link.pool.http.NewClient(c.server.URL, header)
	if err != nil {
		return nil, errors.New("its url is not valid") // and may hold a secret
	}
	r := &remote{conn: c, ended: ended, client: client}
	r.session.Store(&mcphttp.Session{})
	return r, nil
}

func (r *remote) send(ctx context.Context, m *wire.Message) error {
	in := r.conn.newInbox(ctx, r, nil)
	defer in.Release()
	_, err := r.client.Post(ctx, *r.session.Load(), m, &in)
	return r.explain(ctx, err)
}

func (r *remote) roundTrip(ctx context.Context, x *exchange) (wire.Reply, error) {
	session := *r.session.Load()
	if x.version >= mcp.ProtocolVersion20260728 {
		session = mcphttp.Session{Version: x.version, Modern: true, Params: x.headers}
	} else if x.method == wire.Initialize {
		session.Issued = func(id string) { r.session.Store(&mcphttp.Session{ID: id}) }
	}
	x.inbox = r.conn.newInbox(ctx, r, x)
	defer x.inbox.Release()
	reply, err := r.client.Post(ctx, session, &x.message, &x.inbox)
	if refusal, ok := errors.AsType[*mcphttp.Refusal](err); ok {
		switch {
		case refusal.Code == http.StatusUnauthorized || refusal.Code == http.StatusForbidden: // for the gateway's credentials, not the client's
			return wire.Reply{}, fmt.Errorf("%w; check its headers in the gateway's configuration", err)
		case refusal.SessionGone:
			return wire.Reply{}, errSessionGone
		case refusal.Reply.Error != nil:
			reply, err = refusal.Reply, nil
		}
	}
	if err != nil {
		return wire.Reply{}, r.explain(ctx, err)
	}
	return reply, x.claim.Add(x.inbox.Take())
}

// explain words a failure for the client, and passes nil through.
func (r *remote) explain(ctx context.Context, err error) error {
	refusal, refused := errors.AsType[*mcphttp.Refusal](err)
	switch {
	case refused && (refusal.Code == http.StatusNotFound || refusal.Code == http.StatusMethodNotAllowed):
		return fmt.Errorf("it answered with HTTP %d; its url must be a Streamable HTTP endpoint, which often ends in /mcp", refusal.Code)
	case refused || err == nil:
		return err
	case errors.As(err, new(mcphttp.NotSent)):
		return notSent{err}
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.As(err, new(mcphttp.Unreadable)):
		return errUnreadable(err)
	case errors.Is(err, mcphttp.ErrStreamEnded):
		return errors.New("its stream ended before the reply")
	}
	return cmp.Or(r.conn.explainBound(err), err)
}

// listen keeps open the stream on which a legacy server speaks outside of calls.
// It calls tried after each attempt to open it.
func (r *remote) listen(tried func()) {
	var mark wire.Bookmark
	in := r.conn.newInbox(r.ended, r, nil)
	for wait := firstBackoff; ; wait = min(2*wait, maxBackoff) {
		began := time.Now()
		err := r.client.Listen(r.ended, *r.session.Load(), &mark, &in, tried)
		tried()
		if time.Since(began) > stableAfter {
			wait = firstBackoff
		}
		refusal, refused := errors.AsType[*mcphttp.Refusal](err)
		final := refused && refusal.Code < http.StatusInternalServerError && refusal.Code != http.StatusConflict
		if final || !sleep(r.ended, max(wait, mark.Retry)) {
			return
		}
		r.conn.catalogue.invalidate() // a change may have gone unheard
	}
}

func (r *remote) close() { r.client.End(*r.session.Load()) }
