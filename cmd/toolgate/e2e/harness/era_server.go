package harness

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
)

const (
	EraModern = "2026-07-28"
	// eraVariable makes the test binary an eraServer on stdio: "revision folder".
	eraVariable = "TOOLGATE_TEST_ERA"
	EraMeta     = "io.modelcontextprotocol/"
	eraOffers   = `{"tools":{"listChanged":true},"prompts":{"listChanged":true},"resources":{"subscribe":true},"logging":{},"completions":{},` +
		`"tasks":{"list":{}},"extensions":{"io.modelcontextprotocol/tasks":{},"example/kept":{}}}`
)

// eraServer speaks one revision, and says only what that revision lets it say.
// Its tool "do" takes the steps in its arguments, and marks all it says with their tag.
type eraServer struct {
	log      Upstream
	revision string
	waiting  sync.Map // by id: what to do with a cancellation or an answer
	standing sync.Map // by session or subscription id: *eraStream
	settings sync.Map // a legacy session's log level and subscriptions
}

type eraStream struct {
	send   func(string)
	filter string // of a modern subscription
}

// eraCall is one message as the server handles it.
type eraCall struct {
	Message
	place string // the process or the HTTP session
	send  func(string)
	p     struct {
		Meta           map[string]json.RawMessage `json:"_meta"`
		RequestID      json.RawMessage
		Level, URI     string
		Notifications  json.RawMessage
		RequestState   string
		InputResponses map[string]json.RawMessage
		Arguments      struct {
			Tag, Steps string
			Result     json.RawMessage
		}
	}
}

// keys are those of an [upstreams.NAME] table.
func (s *eraServer) keys(t testing.TB, transport string) string {
	if transport == "http" {
		server := httptest.NewServer(s)
		t.Cleanup(server.Close)
		return fmt.Sprintf("url = %q", server.URL)
	}
	self, err := os.Executable()
	assert.Must(t, err)
	return fmt.Sprintf("command = [%q, %q]\nenv.%s = %q\nenv.GORACE = \"atexit_sleep_ms=0\"", self, s.log.Dir, eraVariable, s.revision+" "+s.log.Dir) + IfConfined("")
}

func (s *eraServer) serveStdio() {
	place, send := fmt.Sprint(os.Getpid()), func(line string) { fmt.Println(line) }
	if s.revision != EraModern {
		s.standing.Store(place, &eraStream{send: send})
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		s.take(context.Background(), &eraCall{Message: s.log.Record(lines.Bytes(), nil), place: place, send: send})
	}
}

func (s *eraServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // a cut body is recorded as it came
	var writing sync.Mutex
	open := true
	defer func() { writing.Lock(); open = false; writing.Unlock() }()
	c := &eraCall{place: r.Header.Get("Mcp-Session-Id"), send: func(line string) {
		writing.Lock()
		defer writing.Unlock()
		if open {
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprintf(w, "data: %s\n\n", line)
			w.(http.Flusher).Flush()
		}
	}}
	switch r.Method {
	case http.MethodGet:
		c.send("")
		s.standing.Store(c.place, &eraStream{send: c.send})
		<-r.Context().Done()
	case http.MethodPost:
		if c.Message = s.log.Record(body, r.Header); c.Method == "initialize" {
			w.Header().Set("Mcp-Session-Id", rand.Text())
		} else if c.ID == nil || c.Method == "" {
			w.WriteHeader(http.StatusAccepted)
		}
		<-s.take(r.Context(), c)
	}
}

func (s *eraServer) take(ctx context.Context, c *eraCall) <-chan struct{} {
	done := make(chan struct{})
	_ = json.Unmarshal(c.Params, &c.p) // answers have no params
	if c.ID == nil || c.Method == "" {
		if react, ok := s.waiting.Load(string(c.ID) + string(c.p.RequestID)); ok {
			react.(func(Message))(c.Message)
		}
		close(done)
		return done
	}
	ctx, cancel := context.WithCancel(ctx)
	s.waiting.Store(string(c.ID), func(Message) { cancel() })
	go func() {
		defer close(done)
		defer cancel()
		if result := s.result(ctx, c); ctx.Err() != nil {
			s.log.Record(fmt.Appendf(nil, `{"method":"stopped %s"}`, c.Method), nil)
		} else if result == "" {
			c.send(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":-32601,"message":"Method not found"}}`, c.ID))
		} else {
			c.send(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":%s}`, c.ID, result))
		}
	}()
	return done
}

func EraNotice(method, params string, values ...any) string {
	return `{"jsonrpc":"2.0","method":"notifications/` + method + `","params":` + fmt.Sprintf(params, values...) + `}`
}

func (s *eraServer) result(ctx context.Context, c *eraCall) string {
	modern := s.revision == EraModern
	if modern != (c.p.Meta[EraMeta+"protocolVersion"] != nil) {
		return ""
	}
	switch c.Method {
	case "initialize":
		return `{"protocolVersion":"` + s.revision + `","capabilities":` + eraOffers + `,"serverInfo":{"name":"era","version":"1"}}`
	case "server/discover":
		return `{"resultType":"complete","supportedVersions":["` + EraModern + `"],"capabilities":` + eraOffers + `}`
	case "tools/list":
		return `{"tools":[{"name":"do","novel":9007199254740993,"inputSchema":{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}}]}`
	case "tools/call":
		return s.perform(ctx, c)
	case "logging/setLevel":
		s.settings.Store(c.place, c.p.Level)
	case "resources/subscribe":
		s.settings.Store(c.place+c.p.URI, true)
	case "subscriptions/listen":
		s.standing.Store(string(c.ID), &eraStream{c.send, string(c.p.Notifications)})
		defer s.standing.Delete(string(c.ID))
		c.send(EraNotice("subscriptions/acknowledged", `{"notifications":%s,"_meta":{"%ssubscriptionId":%s}}`, c.p.Notifications, EraMeta, c.ID))
		<-ctx.Done()
	}
	return `{}`
}

func (s *eraServer) perform(ctx context.Context, c *eraCall) string {
	tag, steps := c.p.Arguments.Tag, strings.Fields(c.p.Arguments.Steps)
	text := fmt.Sprintf("%s at <%s>", tag, c.place)
	for _, step := range steps {
		switch step {
		case "progress":
			c.send(EraNotice("progress", `{"progressToken":%s,"progress":1,"message":%q}`, c.p.Meta["progressToken"], tag))
		case "log":
			s.writeLogs(c)
		case "change":
			s.announce()
		case "hold":
			<-ctx.Done()
		case "defer": // leaves a question to be asked after this call has ended
			s.settings.Store("deferred", tag)
		case "deferred":
			from, _ := s.settings.Load("deferred")
			text += s.ask(ctx, c, fmt.Sprintf(`"method":"elicitation/create","params":{"message":%q}`, from))
		case "exit":
			os.Exit(3)
		default: // the method of a question
			question := fmt.Sprintf(`"method":%q,"params":{"message":%q}`, step, tag)
			answer := string(c.p.InputResponses["key"])
			if s.revision != EraModern {
				answer = s.ask(ctx, c, question)
			} else if answer == "" || c.p.RequestState != "the server's" {
				return `{"resultType":"input_required","requestState":"the server's","inputRequests":{"key":{` + question + `}}}`
			}
			text += answer
		}
	}
	if c.p.Arguments.Result != nil {
		return string(c.p.Arguments.Result)
	}
	return fmt.Sprintf(`{"content":[{"type":"text","text":%q}]}`, text)
}

// writeLogs sends an error, and first a debug line, once any level has been asked for.
func (s *eraServer) writeLogs(c *eraCall) {
	if _, set := s.settings.Load(c.place); set || c.p.Meta[EraMeta+"logLevel"] != nil {
		for _, level := range []string{"debug", "error"} {
			c.send(EraNotice("message", `{"level":%q,"data":%q}`, level, c.p.Arguments.Tag))
		}
	}
}

func (s *eraServer) announce() {
	s.standing.Range(func(key, value any) bool {
		stream, legacy, meta := value.(*eraStream), s.revision != EraModern, "{}"
		if !legacy {
			meta = fmt.Sprintf(`{"%ssubscriptionId":%s}`, EraMeta, key)
		}
		if legacy || strings.Contains(stream.filter, "promptsListChanged") {
			stream.send(EraNotice("prompts/list_changed", `{"_meta":%s}`, meta))
		}
		if _, set := s.settings.Load(key.(string) + "test://a"); set || strings.Contains(stream.filter, "test://a") {
			for _, uri := range []string{"test://another", "test://a", "test://a/part"} {
				stream.send(EraNotice("resources/updated", `{"uri":%q,"_meta":%s}`, uri, meta))
			}
		}
		return true
	})
}

func (s *eraServer) ask(ctx context.Context, c *eraCall, question string) string {
	id, answered := `"`+rand.Text()+`"`, make(chan Message, 1)
	s.waiting.Store(id, func(m Message) { answered <- m })
	c.send(`{"jsonrpc":"2.0","id":` + id + `,` + question + `}`)
	select {
	case m := <-answered:
		if m.Error != nil {
			return "refused: " + m.Error.Message
		}
		return string(m.Result)
	case <-ctx.Done():
		return ""
	}
}
