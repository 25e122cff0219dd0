package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// remote is the Streamable HTTP transport.
type remote struct {
	conn    *conn
	ended   context.Context
	target  *url.URL
	direct  atomic.Pointer[directTarget] // nil where posts need http.Client
	session atomic.Pointer[string]       // set if a legacy server issued one
	version atomic.Pointer[string]       // set once the handshake has settled it
}

func newRemote(ended context.Context, c *conn) (*remote, error) {
	target, err := url.Parse(c.server.URL)
	if err != nil {
		return nil, errors.New("its url is not valid")
	}
	r := &remote{conn: c, ended: ended, target: target}
	r.direct.Store(newDirectTarget(r.newPost(ended, nil, wire.Parts{})))
	return r, nil
}

func causeOr(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (r *remote) send(ctx context.Context, m *wire.Message) error {
	resp, err := r.post(ctx, m, nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusMultipleChoices {
		return errStatus(resp)
	}
	return nil
}

func (r *remote) roundTrip(ctx context.Context, m *wire.Message, x *exchange) (wire.Reply, error) {
	resp, err := r.post(ctx, m, x)
	if err != nil {
		return wire.Reply{}, err
	}
	defer resp.Body.Close()
	x.inbox = r.conn.newInbox(ctx, x.request)
	defer x.inbox.Release()
	if session := resp.Header.Get(mcp.HeaderSessionID); session != "" && m.Method == wire.Initialize {
		r.session.Store(&session)
	}
	var reply wire.Reply
	switch {
	case resp.StatusCode >= http.StatusMultipleChoices:
		return r.readRefusal(resp, x)
	case isEventStream(resp):
		reply, err = r.follow(ctx, resp.Body, x)
	default:
		reply, err = r.readReply(resp, x)
	}
	if err != nil {
		return wire.Reply{}, causeOr(ctx, err)
	}
	return reply, x.claim.Add(x.inbox.Take())
}

func isEventStream(resp *http.Response) bool {
	return strings.HasPrefix(strings.ToLower(resp.Header.Get("Content-Type")), "text/event-stream")
}

func (r *remote) readReply(resp *http.Response, x *exchange) (wire.Reply, error) {
	body, err := wire.ReadBodyInto(&x.inbox, resp.Body, resp.ContentLength, r.conn.bounds().ResponseSize)
	if err != nil {
		return wire.Reply{}, cmp.Or(r.conn.explainBound(err), err)
	}
	m, err := wire.ReadUpstream(body, r.conn.bounds().JSONDepth)
	if err != nil {
		return wire.Reply{}, errUnreadable(err)
	}
	if !x.answeredBy(m) {
		return wire.Reply{}, errors.New("it answered another request than the one it was sent")
	}
	return m.Reply, nil
}

// answeredBy also takes an error without an id, which a server sends when it
// refuses a request before reading it.
func (x *exchange) answeredBy(m *wire.Message) bool {
	return m.Method == "" && (m.ID.Text() == x.id || m.ID.Missing() && m.Error != nil)
}

// readRefusal reads an answer with an error status. Modern servers send ordinary
// errors that way. A 401 or 403 concerns the gateway's credentials, not the client's.
func (r *remote) readRefusal(resp *http.Response, x *exchange) (wire.Reply, error) {
	if resp.StatusCode == http.StatusUnauthorized || resp.StatusCode == http.StatusForbidden {
		return wire.Reply{}, fmt.Errorf("%w; check its headers in the gateway's configuration", errStatus(resp))
	}
	reply, err := r.readReply(resp, x)
	// Servers built on the TypeScript SDK's example say it with a 400.
	unknownSession := resp.StatusCode == http.StatusBadRequest && reply.Code() == -32000 &&
		strings.Contains(strings.ToLower(reply.Error.Get("message").Text()), "session")
	if r.session.Load() != nil && (resp.StatusCode == http.StatusNotFound || unknownSession) {
		return wire.Reply{}, errSessionGone
	}
	if err != nil || reply.Error == nil {
		return wire.Reply{}, errStatus(resp)
	}
	return reply, x.claim.Add(x.inbox.Take())
}

func errStatus(resp *http.Response) error {
	if resp.StatusCode == http.StatusNotFound || resp.StatusCode == http.StatusMethodNotAllowed {
		return fmt.Errorf("it answered with HTTP %d; its url must be a Streamable HTTP endpoint, which often ends in /mcp", resp.StatusCode)
	}
	return fmt.Errorf("it answered with HTTP %d %s", resp.StatusCode, http.StatusText(resp.StatusCode))
}

func (r *remote) close() {
	if r.session.Load() == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	if resp, err := r.do(r.newRequest(ctx, http.MethodDelete, r.appendFields(nil))); err == nil { // or else the session expires by itself
		resp.Body.Close()
	}
}
