package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"syscall"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/mcphttp"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

const (
	// clientProtocol needs no per-request metadata, so requests can go out raw.
	clientProtocol = "2025-11-25"

	gatewayDialTimeout = 10 * time.Second
)

// call makes one tool call in a session of its own, and returns the result as it was sent.
// It has no deadline: the gateway ends it by the upstream's timeout.
func (t *gatewayTarget) call(ctx context.Context, tool string, arguments rawjson.Value) (rawjson.Value, error) {
	client, closeIdle := t.client("toolgate")
	defer closeIdle()
	var session mcphttp.Session
	session.Issued = func(id string) { session.ID = id }
	defer func() { client.End(session) }()
	post := func(id rawjson.Value, method string, params rawjson.Value) (rawjson.Value, error) {
		reply, err := client.Post(ctx, session, &wire.Message{ID: id, Method: method, Params: params}, mcphttp.InboxFunc(func(*wire.Message) {}))
		if err != nil {
			return nil, t.explain(err)
		}
		if err := reply.Err(); err != nil {
			return nil, fmt.Errorf("%w (JSON-RPC error %d)", err, reply.Code())
		}
		return reply.Result, nil
	}
	hello, err := post(rawjson.Value("1"), wire.Initialize, rawjson.Encode(map[string]any{
		"protocolVersion": clientProtocol, "capabilities": rawjson.Empty,
		"clientInfo": map[string]string{"name": "toolgate", "version": currentBuild().Version},
	}))
	if err != nil {
		return nil, err
	}
	session.Issued, session.Version = nil, hello.Get("protocolVersion").Text()
	if _, err := post(nil, wire.Initialized, nil); err != nil {
		return nil, err
	}
	return post(rawjson.Value("2"), wire.CallTool, rawjson.Empty.With("name", rawjson.Quote(tool)).With("arguments", arguments))
}

// client follows no redirect, so the token goes nowhere else. It speaks HTTP/2, so that a relay's calls share a connection.
func (t *gatewayTarget) client(userAgent string) (_ *mcphttp.Client, closeIdle func()) {
	dialer := &net.Dialer{Timeout: gatewayDialTimeout}
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment,
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			return dialer.DialContext(ctx, network, cmp.Or(t.address, address))
		},
		TLSClientConfig:     &tls.Config{RootCAs: t.roots, MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout: gatewayDialTimeout,
		ForceAttemptHTTP2:   true,
		// Pings find a connection that died while a laptop slept.
		HTTP2: &http.HTTP2Config{SendPingTimeout: time.Minute},
	}
	header := http.Header{"Authorization": {"Bearer " + t.token}, "User-Agent": {userAgent}}
	return &mcphttp.Client{URL: t.url, Header: header, Transport: transport}, transport.CloseIdleConnections
}

// explain words a failure for a person.
func (t *gatewayTarget) explain(err error) error {
	if refusal, ok := errors.AsType[*mcphttp.Refusal](err); ok {
		return t.explainRefusal(refusal)
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("the certificate of %s is not trusted (%w); pass the gateway's <data_dir>/ca.pem with --ca-file, and use a host from its names", t.url.Host, untrusted.Err)
	}
	if errors.Is(err, syscall.ECONNREFUSED) {
		return fmt.Errorf("nothing listens on %s: %w", cmp.Or(t.address, t.url.Host), errGatewayNotRunning)
	}
	if errors.As(err, new(tls.RecordHeaderError)) {
		return fmt.Errorf("%s does not speak TLS; if the gateway's tls.mode is \"off\", use http://", t.url.Host)
	}
	return fmt.Errorf("no answer from %s: %w", t.url.Host, err)
}

func (t *gatewayTarget) explainRefusal(refusal *mcphttp.Refusal) error {
	if refusal.Code == http.StatusUnauthorized {
		return fmt.Errorf("the gateway refused the token from %s (401): it is wrong, expired or revoked; see 'toolgate grant list'", t.tokenSource)
	}
	reason := cmp.Or(refusal.Reply.Error.Get("message").Text(), refusal.Text)
	reason = strings.ReplaceAll(strings.TrimSpace(reason), t.token, "[token]")
	return fmt.Errorf("%s answered %s: %s", t.url, refusal.Status, diag.Clip(reason, 500))
}
