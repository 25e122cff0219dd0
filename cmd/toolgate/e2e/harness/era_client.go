package harness

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
)

const eraDeclared = `{"elicitation":{},"sampling":{},"roots":{},"tasks":{},"extensions":{"io.modelcontextprotocol/tasks":{}}}`

// Pairing is the two eras, and the transport to the server.
type Pairing struct{ Client, Server, Transport string }

func EachPairing(t *testing.T, test func(*testing.T, Pairing)) {
	eras := []string{LegacyRevision, EraModern}
	for _, client := range eras {
		for _, server := range eras {
			for _, transport := range []string{"stdio", "http"} {
				t.Run(client+" to "+server+" by "+transport, func(t *testing.T) {
					t.Parallel()
					test(t, Pairing{client, server, transport})
				})
			}
		}
	}
}

func (p Pairing) Serve(t *testing.T, s Setup) *Gateway {
	server := &eraServer{log: Upstream{t.TempDir()}, revision: p.Server}
	s.Server = server.keys(t, p.Transport)
	g := Serve(t, s)
	g.Upstream = server.log
	return g
}

// EraHeard is every message of a method that the server has recorded.
func EraHeard(g *Gateway, method string) (all string) {
	for _, m := range g.Upstream.Messages() {
		if m.Method == method {
			all += m.Raw
		}
	}
	return all
}

// EraClient speaks either era, and reads streams event by event.
type EraClient struct {
	Client
	Modern bool
	Hello  string // the result of its handshake
	level  string // modern only
	Token  string // for progress
}

func NewEraClient(g *Gateway, grant, revision string) EraClient {
	c := EraClient{Client: g.As(grant), Modern: revision == EraModern, Token: "9007199254740993"}
	if c.Modern {
		c.Client = c.With("Mcp-Protocol-Version", revision)
		c.Hello = string(c.Begin("server/discover", "").Rest().Allowed().Result)
		return c
	}
	hello := c.Request("initialize", `{"protocolVersion":"`+revision+`","capabilities":`+eraDeclared+`,"clientInfo":{"name":"test","version":"1"}}`).Allowed()
	c.Client, c.Hello = c.With("Mcp-Session-Id", hello.Header.Get("Mcp-Session-Id")).With("Mcp-Protocol-Version", revision), string(hello.Result)
	c.Post(`{"jsonrpc":"2.0","method":"notifications/initialized"}`).HasStatus(http.StatusAccepted)
	return c
}

func (c EraClient) Logging(level string) EraClient {
	if c.level = level; !c.Modern {
		c.Request("logging/setLevel", `{"level":"`+level+`"}`).Allowed()
	}
	return c
}

func EraSteps(tag, steps string) string {
	return fmt.Sprintf(`"name":"do","arguments":{"tag":%q,"steps":%q},`, tag, steps)
}

func (c EraClient) Do(tag, steps string) *EraFlow { return c.Begin("tools/call", EraSteps(tag, steps)) }

// Begin sends a request. Each of the members of its params ends in a comma.
func (c EraClient) Begin(method, members string) *EraFlow {
	meta := `"example/trace":1e400,"progressToken":` + c.Token
	if c.Modern {
		meta += fmt.Sprintf(`,"%[1]sprotocolVersion":%[2]q,"%[1]sclientCapabilities":%[3]s`, EraMeta, EraModern, eraDeclared)
		if c.level != "" {
			meta += fmt.Sprintf(`,"%slogLevel":%q`, EraMeta, c.level)
		}
		var subject struct{ Name, URI string }
		assert.Must(c.T, json.Unmarshal([]byte(`{`+members+`"":0}`), &subject))
		c.Client = c.With("Mcp-Method", method).With("Mcp-Name", subject.Name+subject.URI)
	}
	return c.open(http.MethodPost, fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":{%s"_meta":{%s}}}`, method, members, meta))
}

// Subscribe returns a stream of prompt-list changes and updates to test://a.
func (c EraClient) Subscribe() *EraFlow {
	if c.Modern {
		f := c.Begin("subscriptions/listen", `"notifications":{"promptsListChanged":true,"resourceSubscriptions":["test://a"]},`)
		f.Expect("notifications/subscriptions/acknowledged", "promptsListChanged", "test://a")
		return f
	}
	c.Request("resources/subscribe", `{"uri":"test://a"}`).Allowed()
	return c.open(http.MethodGet, "")
}

// EraFlow is a response that is still arriving.
type EraFlow struct {
	client   EraClient
	Messages chan string
	status   int // set before the first message
	HangUp   func()
}

func (c EraClient) open(method, body string) *EraFlow {
	ctx, cancel := context.WithCancel(c.T.Context())
	f := &EraFlow{client: c, Messages: make(chan string, 1024), HangUp: cancel}
	request, err := http.NewRequestWithContext(ctx, method, c.URL, strings.NewReader(body))
	assert.Must(c.T, err)
	request.Header = c.Header
	go func() {
		defer close(f.Messages)
		response, err := c.HTTP.Do(request)
		if err != nil {
			return
		}
		defer response.Body.Close()
		f.status = response.StatusCode
		for lines := bufio.NewScanner(response.Body); lines.Scan(); {
			if text := strings.TrimPrefix(lines.Text(), "data: "); strings.HasPrefix(text, "{") {
				f.Messages <- text
			}
		}
	}()
	return f
}

func (f *EraFlow) Next() (m Message, raw string) {
	t := f.client.T
	t.Helper()
	select {
	case raw = <-f.Messages:
	case <-time.After(Patience):
	}
	if err := json.Unmarshal([]byte(raw), &m); err != nil {
		t.Fatalf("the stream has no next message: %v", err)
	}
	return m, raw
}

// Expect asserts the very next message.
func (f *EraFlow) Expect(method string, parts ...string) Message {
	f.client.T.Helper()
	m, raw := f.Next()
	if m.Method != method {
		f.client.T.Fatalf("want %s, got %s", method, raw)
	}
	assert.Contains(f.client.T, raw, parts...)
	return m
}

// Rest reads up to the reply. The body has all that was read.
func (f *EraFlow) Rest() Answer {
	f.client.T.Helper()
	a := Answer{T: f.client.T, Header: http.Header{"Content-Type": {"text/event-stream"}}}
	for {
		m, raw := f.Next()
		if a.Body += "data: " + raw + "\n"; m.Method == "" {
			a.Status = f.status
			a.parse()
			return a
		}
	}
}

func (f *EraFlow) Cancel() {
	if f.client.Modern {
		f.HangUp()
		return
	}
	f.client.Post(EraNotice("cancelled", `{"requestId":1}`)).HasStatus(http.StatusAccepted)
}

// Question reads a modern interim result, and returns the members that answer it.
func (f *EraFlow) Question(method, tag string) (answers string) {
	t := f.client.T
	t.Helper()
	var interim struct {
		RequestState  string
		InputRequests map[string]json.RawMessage
	}
	assert.Must(t, json.Unmarshal(f.Rest().Allowed().Result, &interim))
	assert.Equal(t, "questions", len(interim.InputRequests), 1)
	for key, question := range interim.InputRequests {
		assert.Contains(t, string(question), method, tag)
		answers = fmt.Sprintf(`"requestState":%q,"inputResponses":{%q:{"from":%q}},`, interim.RequestState, key, tag)
	}
	return answers
}

// Converse makes a call whose steps ask one question, answers it, and returns the rest of the call.
func (c EraClient) Converse(tag, steps, method string) *EraFlow {
	c.T.Helper()
	f := c.Do(tag, steps)
	if c.Modern {
		c.Token = `"retry"`
		return c.Begin("tools/call", EraSteps(tag, steps)+f.Question(method, tag))
	}
	c.Post(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"from":%q}}`, f.Expect(method, tag).ID, tag)).HasStatus(http.StatusAccepted)
	return f
}
