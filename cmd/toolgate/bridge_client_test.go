package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
)

const eraDeclared = `{"elicitation":{},"sampling":{},"roots":{},"tasks":{},"extensions":{"io.modelcontextprotocol/tasks":{}}}`

// pairing is the two eras, and the transport to the server.
type pairing struct{ client, server, transport string }

func eachPairing(t *testing.T, test func(*testing.T, pairing)) {
	eras := []string{legacyRevision, eraModern}
	for _, client := range eras {
		for _, server := range eras {
			for _, transport := range []string{"stdio", "http"} {
				t.Run(client+" to "+server+" by "+transport, func(t *testing.T) {
					t.Parallel()
					test(t, pairing{client, server, transport})
				})
			}
		}
	}
}

func (p pairing) serve(t *testing.T, s setup) *gateway {
	server := &eraServer{log: upstream{t.TempDir()}, revision: p.server}
	s.server = server.keys(t, p.transport)
	g := serve(t, s)
	g.upstream = server.log
	return g
}

// eraHeard is every message of a method that the server has recorded.
func eraHeard(g *gateway, method string) (all string) {
	for _, m := range g.upstream.messages() {
		if m.Method == method {
			all += m.Raw
		}
	}
	return all
}

// eraClient speaks either era, and reads streams event by event.
type eraClient struct {
	client
	modern bool
	hello  string // the result of its handshake
	level  string // modern only
	token  string // for progress
}

func newEraClient(g *gateway, grant, revision string) eraClient {
	c := eraClient{client: g.as(grant), modern: revision == eraModern, token: "9007199254740993"}
	if c.modern {
		c.client = c.with("Mcp-Protocol-Version", revision)
		c.hello = string(c.begin("server/discover", "").rest().allowed().Result)
		return c
	}
	hello := c.request("initialize", `{"protocolVersion":"`+revision+`","capabilities":`+eraDeclared+`,"clientInfo":{"name":"test","version":"1"}}`).allowed()
	c.client, c.hello = c.with("Mcp-Session-Id", hello.header.Get("Mcp-Session-Id")).with("Mcp-Protocol-Version", revision), string(hello.Result)
	c.post(`{"jsonrpc":"2.0","method":"notifications/initialized"}`).hasStatus(http.StatusAccepted)
	return c
}

func (c eraClient) logging(level string) eraClient {
	if c.level = level; !c.modern {
		c.request("logging/setLevel", `{"level":"`+level+`"}`).allowed()
	}
	return c
}

func eraSteps(tag, steps string) string {
	return fmt.Sprintf(`"name":"do","arguments":{"tag":%q,"steps":%q},`, tag, steps)
}

func (c eraClient) do(tag, steps string) *eraFlow { return c.begin("tools/call", eraSteps(tag, steps)) }

// begin sends a request. Each of the members of its params ends in a comma.
func (c eraClient) begin(method, members string) *eraFlow {
	meta := `"example/trace":1e400,"progressToken":` + c.token
	if c.modern {
		meta += fmt.Sprintf(`,"%[1]sprotocolVersion":%[2]q,"%[1]sclientCapabilities":%[3]s`, eraMeta, eraModern, eraDeclared)
		if c.level != "" {
			meta += fmt.Sprintf(`,"%slogLevel":%q`, eraMeta, c.level)
		}
		var subject struct{ Name, URI string }
		must(c.t, json.Unmarshal([]byte(`{`+members+`"":0}`), &subject))
		c.client = c.with("Mcp-Method", method).with("Mcp-Name", subject.Name+subject.URI)
	}
	return c.open(http.MethodPost, fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":{%s"_meta":{%s}}}`, method, members, meta))
}

// subscribe returns a stream of prompt-list changes and updates to test://a.
func (c eraClient) subscribe() *eraFlow {
	if c.modern {
		f := c.begin("subscriptions/listen", `"notifications":{"promptsListChanged":true,"resourceSubscriptions":["test://a"]},`)
		f.expect("notifications/subscriptions/acknowledged", "promptsListChanged", "test://a")
		return f
	}
	c.request("resources/subscribe", `{"uri":"test://a"}`).allowed()
	return c.open(http.MethodGet, "")
}

// eraFlow is a response that is still arriving.
type eraFlow struct {
	client   eraClient
	messages chan string
	status   int // set before the first message
	hangUp   func()
}

func (c eraClient) open(method, body string) *eraFlow {
	ctx, cancel := context.WithCancel(c.t.Context())
	f := &eraFlow{client: c, messages: make(chan string, 1024), hangUp: cancel}
	request, err := http.NewRequestWithContext(ctx, method, c.url, strings.NewReader(body))
	must(c.t, err)
	request.Header = c.header
	go func() {
		defer close(f.messages)
		response, err := c.http.Do(request)
		if err != nil {
			return
		}
		defer response.Body.Close()
		f.status = response.StatusCode
		for lines := bufio.NewScanner(response.Body); lines.Scan(); {
			if text := strings.TrimPrefix(lines.Text(), "data: "); strings.HasPrefix(text, "{") {
				f.messages <- text
			}
		}
	}()
	return f
}

func (f *eraFlow) next() (m message, raw string) {
	t := f.client.t
	t.Helper()
	select {
	case raw = <-f.messages:
	case <-time.After(patience):
	}
	if err := json.Unmarshal([]byte(raw), &m); err != nil {
		t.Fatalf("the stream has no next message: %v", err)
	}
	return m, raw
}

// expect asserts the very next message.
func (f *eraFlow) expect(method string, parts ...string) message {
	f.client.t.Helper()
	m, raw := f.next()
	if m.Method != method {
		f.client.t.Fatalf("want %s, got %s", method, raw)
	}
	contains(f.client.t, raw, parts...)
	return m
}

// rest reads up to the reply. The body has all that was read.
func (f *eraFlow) rest() answer {
	f.client.t.Helper()
	a := answer{t: f.client.t, header: http.Header{"Content-Type": {"text/event-stream"}}}
	for {
		m, raw := f.next()
		if a.body += "data: " + raw + "\n"; m.Method == "" {
			a.status = f.status
			a.parse()
			return a
		}
	}
}

func (f *eraFlow) cancel() {
	if f.client.modern {
		f.hangUp()
		return
	}
	f.client.post(eraNotice("cancelled", `{"requestId":1}`)).hasStatus(http.StatusAccepted)
}

// question reads a modern interim result, and returns the members that answer it.
func (f *eraFlow) question(method, tag string) (answers string) {
	t := f.client.t
	t.Helper()
	var interim struct {
		RequestState  string
		InputRequests map[string]json.RawMessage
	}
	must(t, json.Unmarshal(f.rest().allowed().Result, &interim))
	equal(t, "questions", len(interim.InputRequests), 1)
	for key, question := range interim.InputRequests {
		contains(t, string(question), method, tag)
		answers = fmt.Sprintf(`"requestState":%q,"inputResponses":{%q:{"from":%q}},`, interim.RequestState, key, tag)
	}
	return answers
}

// converse makes a call whose steps ask one question, answers it, and returns the rest of the call.
func (c eraClient) converse(tag, steps, method string) *eraFlow {
	c.t.Helper()
	f := c.do(tag, steps)
	if c.modern {
		c.token = `"retry"`
		return c.begin("tools/call", eraSteps(tag, steps)+f.question(method, tag))
	}
	c.post(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"from":%q}}`, f.expect(method, tag).ID, tag)).hasStatus(http.StatusAccepted)
	return f
}
