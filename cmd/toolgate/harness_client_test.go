package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"strings"
	"testing"
)

const legacyRevision = "2025-11-25"

// client speaks raw JSON-RPC, so that a test controls every byte. Methods that
// vary it return a copy, and all are safe for concurrent use.
type client struct {
	t      testing.TB
	url    string
	header http.Header
	http   *http.Client
}

// as is a client with the token of a declared grant, and no session.
func (g *gateway) as(grant string) client {
	return g.withToken(strings.TrimSpace(g.read("data/" + grant + ".token")))
}

// withToken is an HTTP/2 client that trusts only the gateway's own CA.
func (g *gateway) withToken(token string) client {
	root, _ := os.ReadFile(g.path("data/ca.pem")) // absent in some TLS modes
	c := client{t: g.t, url: g.url + "/mcp", header: http.Header{
		"Authorization": {"Bearer " + token},
		"Content-Type":  {"application/json"},
		"Accept":        {"application/json, text/event-stream"},
	}}
	return c.trusting(string(root))
}

// trusting verifies the gateway against these PEM certificates alone.
func (c client) trusting(roots string) client {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM([]byte(roots))
	return c.over(&http.Transport{TLSClientConfig: &tls.Config{RootCAs: pool}, ForceAttemptHTTP2: true})
}

// http1 offers only HTTP/1.1.
func (c client) http1() client {
	roots := c.http.Transport.(*http.Transport).TLSClientConfig.RootCAs
	return c.over(&http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}})
}

func (c client) over(transport *http.Transport) client {
	c.t.Cleanup(transport.CloseIdleConnections)
	c.http = &http.Client{Transport: transport, Timeout: patience,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return c
}

// with sets a header, Host included, or removes it if the value is empty.
func (c client) with(name, value string) client {
	c.header = maps.Clone(c.header)
	if c.header.Del(name); value != "" {
		c.header.Set(name, value)
	}
	return c
}

// at addresses another path of the gateway.
func (c client) at(path string) client {
	c.url = strings.Join(strings.SplitN(c.url, "/", 4)[:3], "/") + path
	return c
}

// session shakes hands as a legacy client does.
func (c client) session() client {
	c.t.Helper()
	hello := c.request("initialize", `{"protocolVersion":"`+legacyRevision+`","capabilities":{},"clientInfo":{"name":"test","version":"1"}}`).allowed()
	id := hello.header.Get("Mcp-Session-Id")
	if id == "" {
		c.t.Fatalf("initialize gave no session: %v", hello)
	}
	c = c.with("Mcp-Session-Id", id).with("Mcp-Protocol-Version", legacyRevision)
	c.post(`{"jsonrpc":"2.0","method":"notifications/initialized"}`).hasStatus(http.StatusAccepted)
	return c
}

func (c client) call(tool, arguments string) answer {
	c.t.Helper()
	return c.request("tools/call", fmt.Sprintf(`{"name":%q,"arguments":%s}`, tool, arguments))
}

// request always uses id 1: the gateway must keep overlapping calls apart itself.
func (c client) request(method, params string) answer {
	c.t.Helper()
	return c.post(fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":%s}`, method, params))
}

func (c client) post(body string) answer {
	c.t.Helper()
	return c.send(http.MethodPost, body)()
}

func (c client) get() answer {
	c.t.Helper()
	return c.send(http.MethodGet, "")()
}

// listen opens the session's event stream. The result waits for the gateway to end it.
func (c client) listen() (ended func() answer) {
	c.t.Helper()
	return c.with("Accept", "text/event-stream").send(http.MethodGet, "")
}

// send returns once the headers have come. Its result reads the rest.
func (c client) send(method, body string) (finish func() answer) {
	c.t.Helper()
	request, err := http.NewRequestWithContext(c.t.Context(), method, c.url, strings.NewReader(body))
	must(c.t, err)
	request.Header, request.Host = c.header, cmp.Or(c.header.Get("Host"), request.Host)
	response, err := c.http.Do(request) //nolint:bodyclose // finish closes it
	if err != nil {
		return func() answer { return answer{t: c.t, err: err} }
	}
	return func() answer {
		defer response.Body.Close()
		data, err := io.ReadAll(response.Body)
		a := answer{t: c.t, err: err, status: response.StatusCode, proto: response.Proto, header: response.Header, body: string(data)}
		a.parse()
		return a
	}
}

// message is any JSON-RPC message.
type message struct {
	ID     json.RawMessage
	Method string
	Params json.RawMessage
	Result json.RawMessage
	Error  *struct {
		Code    int
		Message string
	}
}

// answer is an HTTP response, or the failure to get one.
type answer struct {
	t      testing.TB
	err    error
	status int
	proto  string
	header http.Header
	body   string

	message            // the reply, whether it came as JSON or as an event
	events   []message // the requests and notifications in a stream
	text     string    // of a tool result
	isError  bool
	decision decision // zero unless the gateway denied the call
}

type decision struct {
	ID, Code, Rule string
	RetryAfter     float64 `json:"retry_after_s"`
}

func (a *answer) parse() {
	texts := []string{a.body}
	if strings.HasPrefix(a.header.Get("Content-Type"), "text/event-stream") {
		texts = nil
		for line := range strings.Lines(a.body) {
			if data, ok := strings.CutPrefix(line, "data:"); ok {
				texts = append(texts, data)
			}
		}
	}
	for _, text := range texts {
		var m message
		if err := json.Unmarshal([]byte(text), &m); err == nil && m.Method == "" {
			a.message = m
		} else if err == nil {
			a.events = append(a.events, m)
		}
	}
	var result struct {
		IsError bool
		Content []struct{ Text string }
		Meta    struct {
			Decision decision `json:"toolgate/decision"`
		} `json:"_meta"`
	}
	_ = json.Unmarshal(a.Result, &result) // not every answer is a tool result
	a.isError, a.decision = result.IsError, result.Meta.Decision
	for _, content := range result.Content {
		a.text += content.Text
	}
}

func (a answer) String() string {
	return fmt.Sprintf("HTTP %d %.1000s (error: %v)", a.status, a.body, a.err)
}

func (a answer) ok() bool { return a.status == http.StatusOK && a.Result != nil && !a.isError }

func (a answer) expect(holds bool, want, text string, parts []string) answer {
	a.t.Helper()
	if !holds {
		a.t.Fatalf("want %s, got %v", want, a)
	}
	contains(a.t, text, parts...)
	return a
}

// allowed asserts a successful result whose text has each part.
func (a answer) allowed(parts ...string) answer {
	a.t.Helper()
	return a.expect(a.ok(), "a result", a.text, parts)
}

// denied asserts a denial with this code whose text has each part.
func (a answer) denied(code string, parts ...string) answer {
	a.t.Helper()
	return a.expect(a.status == http.StatusOK && a.isError && a.decision.Code == code, "the denial "+code, a.text, parts)
}

// failed asserts a JSON-RPC error with each part.
func (a answer) failed(parts ...string) answer {
	a.t.Helper()
	return a.expect(a.Error != nil, "a JSON-RPC error", a.body, parts)
}

// hasStatus asserts the HTTP status, and a body with each part.
func (a answer) hasStatus(status int, parts ...string) answer {
	a.t.Helper()
	return a.expect(a.status == status, fmt.Sprint("HTTP ", status), a.body, parts)
}
