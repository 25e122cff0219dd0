package main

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
)

// bentUpstream is an HTTP upstream that is the recording one except where bend answers a POST.
func bentUpstream(t *testing.T, bend func(w http.ResponseWriter, m message) bool) (keys string) {
	plain := upstream{t.TempDir()}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/mcp" { // as Python's servers do
			http.Redirect(w, r, "/mcp/", http.StatusTemporaryRedirect)
			return
		}
		body, _ := io.ReadAll(r.Body)
		var m message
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
	alice := serve(t, setup{upstream: `timeout = "2s"`, server: bentUpstream(t, func(w http.ResponseWriter, m message) bool {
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
	})}).as("alice")
	refused := func(with, times, wantCalls int32) answer {
		status.Store(with)
		refusals.Store(times)
		calls.Store(0)
		a := alice.call("run", `{}`).hasStatus(http.StatusOK)
		equal(t, fmt.Sprint("attempts after HTTP ", with), calls.Load(), wantCalls)
		return a
	}
	refused(404, 1, 2).allowed()
	equal(t, "handshakes", handshakes.Load(), 2)
	refused(404, 9, 2).failed("session")
	refused(503, 1, 1).failed("503")
	refused(401, 1, 1).failed("401")
}

func TestHTTPUpstreamThatTimesOutIsNotAskedAgain(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{overHTTP: true, upstream: `timeout = "1s"`})
	g.as("alice").call("run", `{"hold": true}`).failed("timed out")
	g.forwarded(1)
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
	alice := serve(t, setup{policy: `{"version": "1", "default": "allow", "hide": ["secret"]}`, server: bentUpstream(t, func(w http.ResponseWriter, m message) bool {
		if m.Method == "tools/list" {
			w.Header().Set("Content-Type", current.Load().kind)
			fmt.Fprint(w, strings.ReplaceAll(current.Load().body, "@", string(m.ID)))
		}
		return m.Method == "tools/list"
	})}).as("alice")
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
		a := alice.request("tools/list", `{}`)
		equal(t, name+" is listed", a.ok() && strings.Contains(a.body, `"run"`), r.readable)
		equal(t, name+" is an error", a.Error != nil, !r.readable)
		lacks(t, a.body, "secret")
	}
}

func TestEveryPageIsFilteredAndListingEnds(t *testing.T) {
	t.Parallel()
	var pages, cycle atomic.Int32
	alice := serve(t, setup{policy: `{"version": "1", "default": "allow", "hide": ["secret1", "secret2", "secret3"]}`, server: bentUpstream(t, func(w http.ResponseWriter, m message) bool {
		if m.Method == "tools/list" {
			n := pages.Add(1)
			fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"tools":[{"name":"open%d"},{"name":"secret%[2]d"}],"nextCursor":"%d"}}`, m.ID, n, n%cycle.Load())
		}
		return m.Method == "tools/list"
	})}).as("alice")
	cycle.Store(2)
	list := alice.request("tools/list", `{}`).allowed().body
	contains(t, list, "open1", "open2", "open3")
	lacks(t, list, "secret", "nextCursor")
	cycle.Store(1 << 30)
	alice.request("tools/list", `{}`).failed("pages")
}

func TestCrashFailsPendingCallsAndSparesOtherUpstreams(t *testing.T) {
	t.Parallel()
	other := upstream{t.TempDir()}
	g := serve(t, setup{tables: "[upstreams.other]\npolicy = \"policy.json\"\n" + other.overStdio(t) + "\n[grants.carol]\nupstream = \"other\""})
	spared := background(t, func() answer { return g.as("carol").call("run", `{"hold": true}`) })
	pending := background(t, func() answer { return g.as("alice").call("run", `{"hold": true}`) })
	other.awaitCalls(t, 1)
	g.upstream.awaitCalls(t, 1)
	g.as("alice").call("run", `{"exit": true}`).failed("exit status 3")
	pending().failed("exit status 3")
	other.release(t)
	spared().allowed()
	g.as("alice").call("run", `{}`).allowed()
	g.forwarded(3)
}

func TestNoiseOnStdoutIsSkipped(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{server: behindShell(t, `echo Welcome; printf '\377\n{"level":"info"}\n\n'; exec "$0"`)})
	alice := g.as("alice")
	alice.call("run", `{"send": ["text", [1], {"id":1,"level":30}, {"jsonrpc":"2.0","id":1,"result":{}}], "size": 3}`).allowed("xxx")
	equal(t, "PYTHONUNBUFFERED", alice.call("run", `{"getenv": "PYTHONUNBUFFERED"}`).allowed().text, "1")
}
