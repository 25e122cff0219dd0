package upstreams_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

// bentUpstream is an HTTP upstream that is the recording one except where bend answers a POST.
func bentUpstream(t *testing.T, bend func(w http.ResponseWriter, m harness.Message) bool) (keys string) {
	plain := harness.Upstream{Dir: t.TempDir()}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/mcp" { // as Python's servers do
			http.Redirect(w, r, "/mcp/", http.StatusTemporaryRedirect)
			return
		}
		body, _ := io.ReadAll(r.Body)
		var m harness.Message
		if json.Unmarshal(body, &m) != nil || !bend(w, m) {
			r.Body = io.NopCloser(bytes.NewReader(body))
			plain.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return fmt.Sprintf("url = %q", server.URL+"/mcp")
}

func TestOnlyAForgottenSessionIsRetriedAndOnlyOnce(t *testing.T) {
	t.Parallel()
	var status, refusals, calls, handshakes atomic.Int32
	alice := harness.Serve(t, harness.Setup{Upstream: `timeout = "2s"`, Server: bentUpstream(t, func(w http.ResponseWriter, m harness.Message) bool {
		if m.Method == "initialize" {
			handshakes.Add(1)
		}
		if m.Method != "tools/call" {
			return false
		}
		calls.Add(1)
		refuse := refusals.Add(-1) >= 0
		if refuse {
			w.WriteHeader(int(status.Load()))
		}
		return refuse
	})}).As("alice")
	refused := func(with, times, wantCalls int32) harness.Answer {
		status.Store(with)
		refusals.Store(times)
		calls.Store(0)
		a := alice.Call("run", `{}`).HasStatus(http.StatusOK)
		assert.Equal(t, fmt.Sprint("attempts after HTTP ", with), calls.Load(), wantCalls)
		return a
	}
	refused(404, 1, 2).Allowed()
	assert.Equal(t, "handshakes", handshakes.Load(), 2)
	refused(404, 9, 2).Failed("session")
	refused(503, 1, 1).Failed("503")
	refused(401, 1, 1).Failed("401")
}

func TestHTTPUpstreamThatTimesOutIsNotAskedAgain(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{OverHTTP: true, Upstream: `timeout = "1s"`})
	g.As("alice").Call("run", `{"hold": true}`).Failed("timed out")
	g.Forwarded(1)
}

func TestBentRepliesAreFilteredOrRefused(t *testing.T) {
	t.Parallel()
	const head, tail = `{"jsonrpc":"2.0","id":@,`, `"result":{"tools":[{"name":"run"},{"name":"secret"}]}}`
	const sse = "text/event-stream"
	type reply struct {
		kind, body string
		readable   bool
	}
	var current atomic.Pointer[reply]
	alice := harness.Serve(t, harness.Setup{Policy: `{"version": "1", "default": "allow", "hide": ["secret"]}`, Server: bentUpstream(t, func(w http.ResponseWriter, m harness.Message) bool {
		if m.Method == "tools/list" {
			w.Header().Set("Content-Type", current.Load().kind)
			fmt.Fprint(w, strings.ReplaceAll(current.Load().body, "@", string(m.ID)))
		}
		return m.Method == "tools/list"
	})}).As("alice")
	for name, r := range map[string]reply{
		"JSON over lines":         {"Application/JSON; charset=UTF-8", head + "\r\n  " + tail + "\n", true},
		"JSON called text":        {"text/plain", head + tail, true},
		"CRLF, comments, priming": {"Text/Event-Stream; charset=utf-8", ": hi\r\n\r\nid: 1\r\ndata:\r\n\r\nevent: message\r\ndata:" + head + tail + "\r\n\r\n", true},
		"bare CR":                 {sse, "data: " + head + tail + "\r\r", true},
		"a byte order mark":       {sse, "\ufeffdata: " + head + tail + "\n\n", true},
		"data over lines":         {sse, "data: " + head + "\ndata: " + tail + "\n\n", true},
		"no last blank line":      {sse, "data: " + head + tail + "\n", true},
		"a keep-alive as data":    {sse, "event: ping\ndata: ping\n\ndata: " + head + tail + "\n\n", true},
		"a cut event":             {sse, "data: " + head + tail[:len(tail)-3] + "\n\n", false},
		"two results":             {"application/json", head + `"result":{},` + tail, false},
		"a page":                  {"text/html", "<p>secret</p>", false},
	} {
		current.Store(&r)
		a := alice.Request("tools/list", `{}`)
		assert.Equal(t, name+" is listed", a.OK() && strings.Contains(a.Body, `"run"`), r.readable)
		assert.Equal(t, name+" is an error", a.Error != nil, !r.readable)
		assert.Lacks(t, a.Body, "secret")
	}
}

func TestEveryPageIsFilteredAndListingEnds(t *testing.T) {
	t.Parallel()
	var pages, cycle atomic.Int32
	alice := harness.Serve(t, harness.Setup{Policy: `{"version": "1", "default": "allow", "hide": ["secret1", "secret2", "secret3"]}`, Server: bentUpstream(t, func(w http.ResponseWriter, m harness.Message) bool {
		if m.Method == "tools/list" {
			n := pages.Add(1)
			fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"tools":[{"name":"open%d"},{"name":"secret%[2]d"}],"nextCursor":"%d"}}`, m.ID, n, n%cycle.Load())
		}
		return m.Method == "tools/list"
	})}).As("alice")
	cycle.Store(2)
	list := alice.Request("tools/list", `{}`).Allowed().Body
	assert.Contains(t, list, "open1", "open2", "open3")
	assert.Lacks(t, list, "secret", "nextCursor")
	cycle.Store(1 << 30)
	alice.Request("tools/list", `{}`).Failed("pages")
}

func TestCrashFailsPendingCallsAndSparesOtherUpstreams(t *testing.T) {
	t.Parallel()
	other := harness.Upstream{Dir: t.TempDir()}
	g := harness.Serve(t, harness.Setup{Tables: "[upstreams.other]\npolicy = \"policy.json\"\n" + other.OverStdio(t) + "\n[grants.carol]\nupstream = \"other\""})
	spared := harness.Background(t, func() harness.Answer { return g.As("carol").Call("run", `{"hold": true}`) })
	pending := harness.Background(t, func() harness.Answer { return g.As("alice").Call("run", `{"hold": true}`) })
	other.AwaitCalls(t, 1)
	g.Upstream.AwaitCalls(t, 1)
	g.As("alice").Call("run", `{"exit": true}`).Failed("exit status 3")
	pending().Failed("exit status 3")
	other.Release(t)
	spared().Allowed()
	g.As("alice").Call("run", `{}`).Allowed()
	g.Forwarded(3)
}

func TestNoiseOnStdoutIsSkipped(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Server: behindShell(t, `echo Welcome; printf '\377\n{"level":"info"}\n\n'; exec "$0"`)})
	alice := g.As("alice")
	alice.Call("run", `{"send": ["text", [1], {"id":1,"level":30}, {"jsonrpc":"2.0","id":1,"result":{}}], "size": 3}`).Allowed("xxx")
	assert.Equal(t, "PYTHONUNBUFFERED", alice.Call("run", `{"getenv": "PYTHONUNBUFFERED"}`).Allowed().Text, "1")
}
