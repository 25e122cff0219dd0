package upstream

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

var errStreamEnded = errors.New("its stream ended before the reply")

// bookmark is where a legacy stream can be resumed.
type bookmark struct {
	lastID string
	retry  time.Duration
}

// follow reads a request's stream up to its reply. A legacy server may close the
// stream early and expect it to be resumed, which sends the request no second time.
func (r *remote) follow(ctx context.Context, body io.ReadCloser, x *exchange) (wire.Reply, error) {
	var mark bookmark
	for {
		reply, err := r.readEvents(body, x, &x.inbox, &mark)
		finishBody(body, err == nil)
		if !errors.Is(err, errStreamEnded) || mark.lastID == "" || x.version >= mcp.ProtocolVersion20260728 {
			return reply, err
		}
		if !sleep(ctx, max(mark.retry, 50*time.Millisecond)) {
			return reply, err
		}
		if body, _ = r.openStream(ctx, mark); body == nil {
			return reply, err
		}
	}
}

// finishBody reads on for a moment after a reply, since the connection can only
// be used again once the stream has ended. Some servers never end it.
func finishBody(body io.ReadCloser, replied bool) {
	defer body.Close()
	if replied {
		cutoff := time.AfterFunc(5*time.Millisecond, func() { body.Close() })
		defer cutoff.Stop()
		_, _ = io.CopyN(io.Discard, body, 4096)
	}
}

// readEvents passes on what a stream carries until the reply to x, which is nil
// for the stream that belongs to no request.
func (r *remote) readEvents(body io.Reader, x *exchange, in *inbox, mark *bookmark) (wire.Reply, error) {
	events := wire.NewEvents(body, int(r.conn.bounds().ResponseSize))
	events.LastID, events.Retry, events.Room = mark.lastID, mark.retry, in
	for ; ; in.Release() {
		data, err := events.Next()
		*mark = bookmark{events.LastID, events.Retry}
		if err != nil {
			in.Release()
			return wire.Reply{}, cmp.Or(r.conn.explainBound(err), errStreamEnded)
		}
		switch m, err := wire.ReadUpstream(data, r.conn.bounds().JSONDepth); {
		case err != nil && x != nil && idMember.Match(data):
			return wire.Reply{}, errUnreadable(err)
		case err != nil: // such as a keep-alive sent as data
		case m.Method != "":
			r.conn.receive(r, m, x, in.Take())
		case x != nil && x.answeredBy(m):
			return m.Reply, nil
		}
	}
}

// openStream returns no body if that fails, and then whether to try again.
func (r *remote) openStream(ctx context.Context, mark bookmark) (body io.ReadCloser, again bool) {
	req := r.newRequest(ctx, http.MethodGet, r.appendFields(nil))
	req.Header.Set("Accept", "text/event-stream")
	if mark.lastID != "" {
		req.Header.Set(mcp.HeaderLastEventID, mark.lastID)
	}
	resp, err := r.do(req)
	if err != nil {
		return nil, true
	}
	if resp.StatusCode != http.StatusOK || !isEventStream(resp) {
		resp.Body.Close()
		return nil, resp.StatusCode >= http.StatusInternalServerError || resp.StatusCode == http.StatusConflict
	}
	return resp.Body, true
}

// listen keeps open the stream on which a legacy server speaks outside of calls.
// It calls tried after each attempt to open it.
func (r *remote) listen(tried func()) {
	var mark bookmark
	in := r.conn.newInbox(r.ended, nil)
	for wait := firstBackoff; ; wait = min(2*wait, maxBackoff) {
		began := time.Now()
		body, again := r.openStream(r.ended, mark)
		tried()
		if body != nil {
			_, _ = r.readEvents(body, nil, &in, &mark) // however it ends, it is opened again
			body.Close()
		}
		if time.Since(began) > stableAfter {
			wait = firstBackoff
		}
		if !again || !sleep(r.ended, max(wait, mark.retry)) {
			return
		}
		r.conn.catalogue.invalidate() // a change may have gone unheard
	}
}
