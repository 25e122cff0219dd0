package upstream

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"golang.org/x/net/http/httpguts"

	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

const (
	maxIdlePerHost     = 256
	maxResponseHeaders = 1 << 20
	// A reply that waits for room still fills its HTTP/2 window, which Go would make 4 MiB.
	receiveWindow = 256 << 10
	// Shorter than Node's and uvicorn's 5 s: a call that meets a connection as
	// the server closes it cannot be told from one that ran, and is not retried.
	idleConnTimeout = 4 * time.Second
)

func newHTTPClient() *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost, transport.IdleConnTimeout = 1024, maxIdlePerHost, idleConnTimeout
	transport.DisableCompression, transport.MaxResponseHeaderBytes = true, maxResponseHeaders
	transport.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: receiveWindow}
	return &http.Client{Transport: transport, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		// Servers add or drop a trailing slash this way. Elsewhere our headers must not go.
		first := via[0]
		if len(via) > 3 || next.Method != first.Method || next.URL.Scheme != first.URL.Scheme || next.URL.Host != first.URL.Host {
			return http.ErrUseLastResponse
		}
		return nil
	}}
}

// newRequest builds its headers from scratch: nothing of the client's goes upstream.
func (r *remote) newRequest(ctx context.Context, method string, fields []field) *http.Request {
	req := (&http.Request{Method: method, URL: r.target, Host: r.target.Host}).WithContext(ctx)
	req.Header = http.Header{"User-Agent": {"toolgate"}, "Accept": {"application/json, text/event-stream"}}
	for name, value := range r.conn.server.Headers {
		req.Header.Set(name, value)
	}
	for _, f := range fields {
		req.Header.Set(f.name, f.value)
	}
	return req
}

func (r *remote) newPost(ctx context.Context, fields []field, message wire.Parts) *http.Request {
	req := r.newRequest(ctx, http.MethodPost, fields)
	req.Header.Set("Content-Type", "application/json")
	if message.Len() > 0 {
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(message.Reader()), nil }
		req.Body, req.ContentLength = io.NopCloser(message.Reader()), int64(message.Len())
	}
	return req
}

// appendFields adds what the handshake settled.
func (r *remote) appendFields(fields []field) []field {
	if session := r.session.Load(); session != nil {
		fields = append(fields, field{mcp.HeaderSessionID, *session})
	}
	if version := r.version.Load(); version != nil {
		fields = append(fields, field{mcp.HeaderProtocolVersion, *version})
	}
	return fields
}

func appendModernFields(fields []field, m *wire.Message, x *exchange) []field {
	fields = append(fields, field{mcp.HeaderProtocolVersion, x.version}, field{mcp.HeaderMethod, m.Method})
	if wire.TakesInput(m.Method) {
		name, _ := mcp.EncodeHeaderValue(wire.Subject(m.Method, m.Params).Text())
		fields = append(fields, field{mcp.HeaderName, name})
	}
	for name, value := range x.headers {
		fields = append(fields, field{name, value})
	}
	return fields
}

func (r *remote) post(ctx context.Context, m *wire.Message, x *exchange) (*http.Response, error) {
	fields, message := make([]field, 0, 4), m.Parts("", "")
	if x != nil && x.version >= mcp.ProtocolVersion20260728 {
		fields = appendModernFields(fields, m, x)
	} else {
		fields = r.appendFields(fields)
	}
	for _, f := range fields {
		if !httpguts.ValidHeaderFieldName(f.name) || !httpguts.ValidHeaderFieldValue(f.value) {
			return nil, notSent{fmt.Errorf("the header %.64q cannot be sent with that value", f.name)}
		}
	}
	if to := r.direct.Load(); to != nil && ctx.Err() == nil {
		resp, err := r.conn.link.pool.direct.post(ctx, to, fields, message)
		if err != nil {
			return nil, explainFailure(ctx, err)
		}
		if resp.StatusCode != http.StatusTemporaryRedirect && resp.StatusCode != http.StatusPermanentRedirect {
			return resp, nil
		}
		resp.Body.Close()
		r.direct.Store(nil) // the server ran nothing, and http.Client can follow it
	}
	return r.do(r.newPost(ctx, fields, message))
}

func (r *remote) do(req *http.Request) (*http.Response, error) {
	if req.Context().Err() != nil {
		return nil, notSent{context.Cause(req.Context())}
	}
	resp, err := r.conn.link.pool.client.Do(req)
	if err != nil {
		return nil, explainFailure(req.Context(), err)
	}
	return resp, nil
}

func explainFailure(ctx context.Context, err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // the URL may hold a secret
	}
	failed, _ := errors.AsType[*net.OpError](err)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || failed != nil && failed.Op == "dial" {
		return notSent{err}
	}
	return causeOr(ctx, err)
}
