package harness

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

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
)

const LegacyRevision = "2025-11-25"

// Client speaks raw JSON-RPC, so that a test controls every byte. Methods that
// vary it return a copy, and all are safe for concurrent use.
type Client struct {
	T      testing.TB
	URL    string
	Header http.Header
	HTTP   *http.Client
}

// As is a client with the token of a declared grant, and no session.
func (g *Gateway) As(grant string) Client {
	return g.WithToken(strings.TrimSpace(g.Read("data/" + grant + ".token")))
}

// WithToken is an HTTP/2 client that trusts only the gateway's own CA.
func (g *Gateway) WithToken(token string) Client {
	root, _ := os.ReadFile(g.Path("data/ca.pem")) // absent in some TLS modes
	c := Client{T: g.T, URL: g.URL + "/mcp", Header: http.Header{
		"Authorization": {"Bearer " + token},
		"Content-Type":  {"application/json"},
		"Accept":        {"application/json, text/event-stream"},
	}}
	return c.Trusting(string(root))
}

// Trusting verifies the gateway against these PEM certificates alone.
func (c Client) Trusting(roots string) Client {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM([]byte(roots))
	return c.Over(&http.Transport{TLSClientConfig: &tls.Config{RootCAs: pool}, ForceAttemptHTTP2: true})
}

// HTTP1 offers only HTTP/1.1.
func (c Client) HTTP1() Client {
	roots := c.HTTP.Transport.(*http.Transport).TLSClientConfig.RootCAs
	return c.Over(&http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}})
}

func (c Client) Over(transport *http.Transport) Client {
	c.T.Cleanup(transport.CloseIdleConnections)
	c.HTTP = &http.Client{Transport: transport, Timeout: Patience,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return c
}

// With sets a header, Host included, or removes it if the value is empty.
func (c Client) With(name, value string) Client {
	c.Header = maps.Clone(c.Header)
	if c.Header.Del(name); value != "" {
		c.Header.Set(name, value)
	}
	return c
}

// At addresses another path of the gateway.
func (c Client) At(path string) Client {
	c.URL = strings.Join(strings.SplitN(c.URL, "/", 4)[:3], "/") + path
	return c
}

// Session shakes hands as a legacy client does.
func (c Client) Session() Client {
	c.T.Helper()
	hello := c.Request("initialize", `{"protocolVersion":"`+LegacyRevision+`","capabilities":{},"clientInfo":{"name":"test","version":"1"}}`).Allowed()
	id := hello.Header.Get("Mcp-Session-Id")
	if id == "" {
		c.T.Fatalf("initialize gave no session: %v", hello)
	}
	c = c.With("Mcp-Session-Id", id).With("Mcp-Protocol-Version", LegacyRevision)
	c.Post(`{"jsonrpc":"2.0","method":"notifications/initialized"}`).HasStatus(http.StatusAccepted)
	return c
}

func (c Client) Call(tool, arguments string) Answer {
	c.T.Helper()
	return c.Request("tools/call", fmt.Sprintf(`{"name":%q,"arguments":%s}`, tool, arguments))
}

// Request always uses id 1: the gateway must keep overlapping calls apart itself.
func (c Client) Request(method, params string) Answer {
	c.T.Helper()
	return c.Post(fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":%s}`, method, params))
}

func (c Client) Post(body string) Answer {
	c.T.Helper()
	return c.Send(http.MethodPost, body)()
}

func (c Client) Get() Answer {
	c.T.Helper()
	return c.Send(http.MethodGet, "")()
}

// Listen opens the session's event stream. The result waits for the gateway to end it.
func (c Client) Listen() (ended func() Answer) {
	c.T.Helper()
	return c.With("Accept", "text/event-stream").Send(http.MethodGet, "")
}

// Send returns once the headers have come. Its result reads the rest.
func (c Client) Send(method, body string) (finish func() Answer) {
	c.T.Helper()
	request, err := http.NewRequestWithContext(c.T.Context(), method, c.URL, strings.NewReader(body))
	assert.Must(c.T, err)
	request.Header, request.Host = c.Header, cmp.Or(c.Header.Get("Host"), request.Host)
	response, err := c.HTTP.Do(request) //nolint:bodyclose // finish closes it
	if err != nil {
		return func() Answer { return Answer{T: c.T, Err: err} }
	}
	return func() Answer {
		defer response.Body.Close()
		data, err := io.ReadAll(response.Body)
		a := Answer{T: c.T, Err: err, Status: response.StatusCode, Proto: response.Proto, Header: response.Header, Body: string(data)}
		a.parse()
		return a
	}
}

// Message is any JSON-RPC message.
type Message struct {
	ID     json.RawMessage
	Method string
	Params json.RawMessage
	Result json.RawMessage
	Error  *struct {
		Code    int
		Message string
	}
}

// Answer is an HTTP response, or the failure to get one.
type Answer struct {
	T      testing.TB
	Err    error
	Status int
	Proto  string
	Header http.Header
	Body   string

	Message            // the reply, whether it came as JSON or as an event
	Events   []Message // the requests and notifications in a stream
	Text     string    // of a tool result
	IsError  bool
	Decision Decision // zero unless the gateway denied the call
}

type Decision struct {
	ID, Code, Rule string
	RetryAfter     float64 `json:"retry_after_s"`
}

func (a *Answer) parse() {
	texts := []string{a.Body}
	if strings.HasPrefix(a.Header.Get("Content-Type"), "text/event-stream") {
		texts = nil
		for line := range strings.Lines(a.Body) {
			if data, ok := strings.CutPrefix(line, "data:"); ok {
				texts = append(texts, data)
			}
		}
	}
	for _, text := range texts {
		var m Message
		if err := json.Unmarshal([]byte(text), &m); err == nil && m.Method == "" {
			a.Message = m
		} else if err == nil {
			a.Events = append(a.Events, m)
		}
	}
	var result struct {
		IsError bool
		Content []struct{ Text string }
		Meta    struct {
			Decision Decision `json:"toolgate/decision"`
		} `json:"_meta"`
	}
	_ = json.Unmarshal(a.Result, &result) // not every answer is a tool result
	a.IsError, a.Decision = result.IsError, result.Meta.Decision
	for _, content := range result.Content {
		a.Text += content.Text
	}
}

func (a Answer) String() string {
	return fmt.Sprintf("HTTP %d %.1000s (error: %v)", a.Status, a.Body, a.Err)
}

func (a Answer) OK() bool { return a.Status == http.StatusOK && a.Result != nil && !a.IsError }

func (a Answer) Expect(holds bool, want, text string, parts []string) Answer {
	a.T.Helper()
	if !holds {
		a.T.Fatalf("want %s, got %v", want, a)
	}
	assert.Contains(a.T, text, parts...)
	return a
}

// Allowed asserts a successful result whose text has each part.
func (a Answer) Allowed(parts ...string) Answer {
	a.T.Helper()
	return a.Expect(a.OK(), "a result", a.Text, parts)
}

// Denied asserts a denial with this code whose text has each part.
func (a Answer) Denied(code string, parts ...string) Answer {
	a.T.Helper()
	return a.Expect(a.Status == http.StatusOK && a.IsError && a.Decision.Code == code, "the denial "+code, a.Text, parts)
}

// Failed asserts a JSON-RPC error with each part.
func (a Answer) Failed(parts ...string) Answer {
	a.T.Helper()
	return a.Expect(a.Error != nil, "a JSON-RPC error", a.Body, parts)
}

// HasStatus asserts the HTTP status, and a body with each part.
func (a Answer) HasStatus(status int, parts ...string) Answer {
	a.T.Helper()
	return a.Expect(a.Status == status, fmt.Sprint("HTTP ", status), a.Body, parts)
}

const CallOpening = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":`
