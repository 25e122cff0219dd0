package mcphttp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
	"github.com/toolgate-mcp/toolgate/host/internal/wire/budget"
)

// ErrStreamEnded is a stream that ended or broke before its reply.
var ErrStreamEnded = errors.New("the stream ended")

func isEventStream(resp *http.Response) bool {
	return strings.HasPrefix(strings.ToLower(resp.Header.Get("Content-Type")), "text/event-stream")
}

// Listen reads the stream on which a legacy server speaks outside of requests, until it ends.
// It calls opened first. A response that did not call itself a stream ends as a Refusal.
func (c *Client) Listen(ctx context.Context, s Session, mark *wire.Bookmark, in Inbox, opened func()) error {
	resp, err := c.get(ctx, s, *mark)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusOK {
		opened()
		if _, _ = readEvents(resp.Body, nil, mark, in); isEventStream(resp) {
			return nil
		}
	}
	return newRefusal(resp, s)
}

func (c *Client) get(ctx context.Context, s Session, mark wire.Bookmark) (*http.Response, error) {
	fields := []field{{"Accept", "text/event-stream"}}
	if mark.LastID != "" {
		fields = append(fields, field{mcp.HeaderLastEventID, mark.LastID})
	}
	return c.do(ctx, s, request{method: http.MethodGet, fields: fields})
}

// follow reads a request's stream up to its reply. A legacy server may close the
// stream early and expect it to be resumed, which sends the request no second time.
func (c *Client) follow(ctx context.Context, s Session, body io.ReadCloser, id rawjson.Value, in Inbox) (wire.Reply, error) {
	var mark wire.Bookmark
	for {
		reply, err := readEvents(body, id, &mark, in)
		finishBody(body, err == nil)
		if !errors.Is(err, ErrStreamEnded) || mark.LastID == "" || s.Modern {
			return reply, err
		}
		select {
		case <-time.After(max(mark.Retry, 50*time.Millisecond)):
		case <-ctx.Done():
		}
		resp, failure := c.get(ctx, s, mark)
		if failure != nil { // which must not pass for the request's own: that was sent
			return reply, err
		}
		if body = resp.Body; resp.StatusCode != http.StatusOK || !isEventStream(resp) {
			body.Close()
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

// readEvents passes on what a stream carries until the reply to id, which is nil
// for the stream that belongs to no request.
func readEvents(body io.Reader, id rawjson.Value, mark *wire.Bookmark, in Inbox) (wire.Reply, error) {
	size, _ := in.Bounds()
	events := wire.NewEvents(body, int(size))
	events.Bookmark, events.Room = *mark, in
	for ; ; _ = in.Resize(0) { // giving back cannot fail
		data, err := events.Next()
		*mark = events.Bookmark
		if err != nil {
			_ = in.Resize(0)
			if _, full := errors.AsType[budget.NoRoom](err); !full && !errors.Is(err, wire.ErrTooLarge) {
				err = fmt.Errorf("%w: %w", ErrStreamEnded, err)
			}
			return wire.Reply{}, err
		}
		_, depth := in.Bounds()
		switch m, err := wire.ReadUpstream(data, depth); {
		case err != nil && id != nil && hasID(data, id):
			return wire.Reply{}, Unreadable{err}
		case err != nil: // such as a keep-alive sent as data
		case m.Method != "":
			in.Receive(m)
		case id != nil && answers(m, id):
			return m.Reply, nil
		}
	}
}

// hasID looks for an id in text that cannot be parsed.
func hasID(text []byte, id rawjson.Value) bool {
	return bytes.Contains(text, append([]byte(`"id":`), id...)) || bytes.Contains(text, append([]byte(`"id": `), id...))
}
