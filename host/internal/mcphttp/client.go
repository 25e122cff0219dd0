// Package mcphttp is the client side of MCP's Streamable HTTP transport, in both
// protocol eras. It never sends a message twice that a server may have acted on.
package mcphttp

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"golang.org/x/net/http/httpguts"

	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

const endTimeout = 2 * time.Second

var acceptBoth = field{"Accept", "application/json, text/event-stream"}

// Client talks to one server.
type Client struct {
	URL       *url.URL
	Header    http.Header       // goes with every request
	Transport http.RoundTripper // for what the pool cannot reach

	pool         *Pool
	address      string // that the pool dials
	mayNeedHTTP2 atomic.Bool
	maxRedirects int
}

// Session is what a message's headers say about its conversation.
type Session struct {
	ID      string // set if a legacy server issued one
	Version string
	// Issued is for a handshake. It is told the ID at once, since the server may ask something before it replies.
	Issued func(id string)
	// A modern message stands alone, and its headers mirror its method, its subject and Params.
	Modern bool
	Params map[string]string // the Mcp-Param-* headers
}

// NotSent is a failure after which the server certainly has not acted on the message.
type NotSent struct{ error }

func (e NotSent) Unwrap() error { return e.error }

// NoResponse is any other failure before the response's headers.
type NoResponse struct{ error }

func (e NoResponse) Unwrap() error { return e.error }

// request holds what differs between a client's requests.
type request struct {
	method string
	url    *url.URL
	fields []field
	body   wire.Parts
}

type field struct{ name, value string }

// Post sends m, and returns the reply if m is a request.
func (c *Client) Post(ctx context.Context, s Session, m *wire.Message, in Inbox) (wire.Reply, error) {
	fields := append(make([]field, 0, 8), acceptBoth, field{"Content-Type", "application/json"})
	if s.Modern {
		fields = appendMirrored(fields, m, s.Params)
	}
	resp, err := c.do(ctx, s, request{method: http.MethodPost, fields: fields, body: m.Parts("", "")})
	if err != nil {
		return wire.Reply{}, err
	}
	defer resp.Body.Close()
	if s.Issued != nil {
		s.ID = resp.Header.Get(mcp.HeaderSessionID)
		s.Issued(s.ID)
	}
	switch {
	case resp.StatusCode >= http.StatusMultipleChoices:
		return wire.Reply{}, readRefusal(resp, s, m.ID, in)
	case !m.IsRequest():
		return wire.Reply{}, nil
	case isEventStream(resp):
		return c.follow(ctx, s, resp.Body, m.ID, in)
	}
	return readReply(resp, m.ID, in)
}

func appendMirrored(fields []field, m *wire.Message, params map[string]string) []field {
	fields = append(fields, field{mcp.HeaderMethod, m.Method})
	if wire.TakesInput(m.Method) {
		name, _ := mcp.EncodeHeaderValue(wire.Subject(m.Method, m.Params).Text()) // every string can be encoded
		fields = append(fields, field{mcp.HeaderName, name})
	}
	for name, value := range params {
		fields = append(fields, field{name, value})
	}
	return fields
}

// End tells the server that a session is over. If that fails, the session expires by itself.
func (c *Client) End(s Session) {
	if s.ID == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), endTimeout)
	defer cancel()
	if resp, err := c.do(ctx, s, request{method: http.MethodDelete, fields: []field{acceptBoth}}); err == nil {
		resp.Body.Close()
	}
}

func (c *Client) do(ctx context.Context, s Session, r request) (*http.Response, error) {
	if s.ID != "" {
		r.fields = append(r.fields, field{mcp.HeaderSessionID, s.ID})
	}
	if s.Version != "" {
		r.fields = append(r.fields, field{mcp.HeaderProtocolVersion, s.Version})
	}
	for _, f := range r.fields {
		if !httpguts.ValidHeaderFieldName(f.name) || !httpguts.ValidHeaderFieldValue(f.value) {
			return nil, NotSent{fmt.Errorf("the header %.64q cannot be sent with that value", f.name)}
		}
	}
	r.url = c.URL
	for redirects := 0; ; redirects++ {
		resp, err := c.roundTrip(ctx, r)
		if err != nil {
			return nil, err
		}
		if r.url = r.redirect(resp); r.url == nil || redirects == c.maxRedirects {
			return resp, nil
		}
		resp.Body.Close()
	}
}

// redirect is where to repeat the request, or nil. Servers add or drop a trailing
// slash this way. To another origin the headers must not go.
func (r request) redirect(resp *http.Response) *url.URL {
	status := resp.StatusCode
	keepsMethod := status == http.StatusTemporaryRedirect || status == http.StatusPermanentRedirect ||
		r.method == http.MethodGet && status >= http.StatusMovedPermanently && status <= http.StatusSeeOther
	if !keepsMethod || resp.Header.Get("Location") == "" {
		return nil
	}
	next, err := r.url.Parse(resp.Header.Get("Location"))
	if err != nil || next.Scheme != r.url.Scheme || next.Host != r.url.Host {
		return nil
	}
	return next
}

func (c *Client) roundTrip(ctx context.Context, r request) (*http.Response, error) {
	if ctx.Err() != nil {
		return nil, NotSent{context.Cause(ctx)}
	}
	if c.pool != nil && !c.mayNeedHTTP2.Load() {
		if resp, err := c.pool.roundTrip(ctx, c, r); !errors.Is(err, errNoHTTP1) {
			return resp, err
		}
		c.mayNeedHTTP2.Store(true)
	}
	req := (&http.Request{Method: r.method, URL: r.url, Header: c.Header.Clone()}).WithContext(ctx)
	for _, f := range r.fields {
		req.Header.Set(f.name, f.value)
	}
	if body := r.body; body.Len() > 0 {
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(body.Reader()), nil }
		req.Body, req.ContentLength = io.NopCloser(body.Reader()), int64(body.Len())
	}
	resp, err := c.Transport.RoundTrip(req)
	if err == nil {
		return resp, nil
	}
	failed, _ := errors.AsType[*net.OpError](err)
	if failed != nil && failed.Op == "dial" || errors.As(err, new(*tls.CertificateVerificationError)) || errors.As(err, new(tls.RecordHeaderError)) {
		return nil, NotSent{err}
	}
	return nil, NoResponse{err}
}
