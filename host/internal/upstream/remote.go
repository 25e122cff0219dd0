package upstream

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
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
	session atomic.Pointer[string] // set if a legacy server issued one
	version atomic.Pointer[string] // set once the handshake has settled it
}

func newRemote(ended context.Context, c *conn) (*remote, error) {
	target, err := url.Parse(c.server.URL)
	if err != nil {
		return nil, errors.New("its url is not valid")
	}
	return &remote{conn: c, ended: ended, target: target}, nil
}

func newHTTPClient() *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = 1024, 256
	transport.DisableCompression = true
	transport.MaxResponseHeaderBytes = 1 << 20
	// Shorter than Node's and uvicorn's 5 s: a call that meets a connection as
	// the server closes it cannot be told from one that ran, and is not retried.
	transport.IdleConnTimeout = 4 * time.Second
	return &http.Client{Transport: &direct{Transport: transport, idle: map[string][]*directConn{}}, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		// Servers add or drop a trailing slash this way. Elsewhere our headers must not go.
		first := via[0]
		if len(via) > 3 || next.Method != first.Method || next.URL.Scheme != first.URL.Scheme || next.URL.Host != first.URL.Host {
			return http.ErrUseLastResponse
		}
		return nil
	}}
}

// newRequest builds its headers from scratch: nothing of the client's goes upstream.
func (r *remote) newRequest(ctx context.Context, method string) *http.Request {
	req := (&http.Request{Method: method, URL: r.target, Host: r.target.Host}).WithContext(ctx)
	req.Header = http.Header{"User-Agent": {"toolgate"}, "Accept": {"application/json, text/event-stream"}}
	for name, value := range r.conn.server.Headers {
		req.Header.Set(name, value)
	}
	if session := r.session.Load(); session != nil {
		req.Header[mcp.HeaderSessionID] = []string{*session}
	}
	if version := r.version.Load(); version != nil {
		req.Header[mcp.HeaderProtocolVersion] = []string{*version}
	}
	return req
}

func (r *remote) post(ctx context.Context, m *wire.Message, x *exchange) (*http.Response, error) {
	req, body := r.newRequest(ctx, http.MethodPost), m.Frame("", "")
	req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	req.Body, req.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	req.Header["Content-Type"] = []string{"application/json"}
	if x != nil && x.version >= mcp.ProtocolVersion20260728 {
		req.Header[mcp.HeaderProtocolVersion] = []string{x.version}
		req.Header[mcp.HeaderMethod] = []string{m.Method}
		if wire.TakesInput(m.Method) {
			name, _ := mcp.EncodeHeaderValue(wire.Subject(m.Method, m.Params).Text())
			req.Header[mcp.HeaderName] = []string{name}
		}
		for name, value := range x.headers {
			req.Header.Set(name, value)
		}
	}
	return r.do(req)
}

func (r *remote) do(req *http.Request) (*http.Response, error) {
	if req.Context().Err() != nil {
		return nil, notSent{context.Cause(req.Context())}
	}
	resp, err := r.conn.link.pool.client.Do(req)
	if err == nil {
		return resp, nil
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // the URL may hold a secret
	}
	failed, _ := errors.AsType[*net.OpError](err)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || failed != nil && failed.Op == "dial" {
		return nil, notSent{err}
	}
	return nil, causeOr(req.Context(), err)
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
	return reply, nil
}

func isEventStream(resp *http.Response) bool {
	return strings.HasPrefix(strings.ToLower(resp.Header.Get("Content-Type")), "text/event-stream")
}

func (r *remote) readReply(resp *http.Response, x *exchange) (wire.Reply, error) {
	body, err := wire.ReadBody(resp.Body, resp.ContentLength, r.conn.bounds.ResponseSize)
	if errors.Is(err, wire.ErrTooLarge) {
		return wire.Reply{}, r.conn.errTooLarge()
	} else if err != nil {
		return wire.Reply{}, err
	}
	m, err := wire.ReadUpstream(body, r.conn.bounds.JSONDepth)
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
	return reply, nil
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
	if resp, err := r.do(r.newRequest(ctx, http.MethodDelete)); err == nil { // or else the session expires by itself
		resp.Body.Close()
	}
}
