package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
)

const (
	// clientProtocol needs no per-request metadata, so requests can go out raw.
	clientProtocol = "2025-11-25"

	gatewayDialTimeout = 10 * time.Second
)

// gatewayConn is an MCP session with a gateway.
type gatewayConn struct {
	client *client.Client
	http   *http.Client
}

// connect shakes hands. Requests have no deadline here: the gateway ends each
// one by the upstream's timeout.
func (t *gatewayTarget) connect(ctx context.Context) (*gatewayConn, error) {
	httpClient := t.httpClient()
	stream, err := transport.NewStreamableHTTP(t.url.String(),
		transport.WithHTTPBasicClient(httpClient),
		transport.WithHTTPHeaders(map[string]string{"Authorization": "Bearer " + t.token}),
		transport.WithHTTPMaxMessageBytes(config.MaxMessageSize),
		transport.WithHTTPLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		return nil, err
	}
	conn := &gatewayConn{client: client.NewClient(stream, client.WithProtocolVersion(clientProtocol)), http: httpClient}
	var hello mcp.InitializeRequest
	hello.Params.ClientInfo = mcp.Implementation{Name: "toolgate", Version: currentBuild().Version}
	if err = conn.client.Start(ctx); err == nil {
		_, err = conn.client.Initialize(ctx, hello)
	}
	if err != nil {
		conn.Close()
		return nil, plainestError(err)
	}
	return conn, nil
}

// Close ends the session.
func (c *gatewayConn) Close() {
	c.client.Close()
	c.http.CloseIdleConnections()
}

// request returns the result as it was sent: mcp-go's result types drop unknown
// fields and round large numbers.
func (c *gatewayConn) request(ctx context.Context, method mcp.MCPMethod, params any) (jsontext.Value, error) {
	raw, err := json.Marshal(params)
	if err != nil {
		return nil, err
	}
	response, err := c.client.GetTransport().SendRequest(ctx, transport.JSONRPCRequest{
		JSONRPC: mcp.JSONRPC_VERSION, ID: mcp.NewRequestId(rand.Text()), Method: string(method), Params: (*jsontext.Value)(&raw),
	})
	if err != nil {
		return nil, plainestError(err)
	}
	if response.Error != nil {
		return nil, fmt.Errorf("%s (JSON-RPC error %d)", response.Error.Message, response.Error.Code)
	}
	return jsontext.Value(response.Result), nil
}

// connectionError is a failure already worded for a person.
type connectionError struct{ error }

// plainestError drops the layers that mcp-go and net/http wrap around a cause.
func plainestError(err error) error {
	if plain, ok := errors.AsType[connectionError](err); ok {
		return plain
	}
	return err
}

func (t *gatewayTarget) httpClient() *http.Client {
	return &http.Client{Transport: &explainingTransport{target: t, Transport: t.transport()}}
}

func (t *gatewayTarget) transport() *http.Transport {
	dialer := &net.Dialer{Timeout: gatewayDialTimeout}
	return &http.Transport{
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
}

// explainingTransport turns each HTTP failure into a connectionError. A redirect
// is one, so the token goes nowhere else.
type explainingTransport struct {
	*http.Transport
	target *gatewayTarget
}

func (e *explainingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := e.Transport.RoundTrip(request)
	if err != nil {
		return nil, connectionError{e.target.explainFailure(err)}
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response, nil
	}
	defer response.Body.Close()
	return nil, connectionError{e.target.explainStatus(response)}
}

func (t *gatewayTarget) explainFailure(err error) error {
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

func (t *gatewayTarget) explainStatus(response *http.Response) error {
	if response.StatusCode == http.StatusUnauthorized {
		return fmt.Errorf("the gateway refused the token from %s (401): it is wrong, expired or revoked; see 'toolgate grant list'", t.tokenSource)
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	var rpc struct {
		Error struct {
			Message string `json:"message"`
		} `json:"error"`
	}
	reason := string(body)
	if json.Unmarshal(body, &rpc) == nil && rpc.Error.Message != "" {
		reason = rpc.Error.Message
	}
	reason = strings.ReplaceAll(strings.TrimSpace(reason), t.token, "[token]")
	return fmt.Errorf("%s answered %s: %s", t.url, response.Status, diag.Clip(reason, 500))
}
