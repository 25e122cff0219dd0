package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"
)

func TestUpstreamStreamIsResumedWithoutRepeatingTheCall(t *testing.T) {
	recorder := upstream{t.TempDir()}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		switch last := r.Header.Get("Last-Event-ID"); {
		case bytes.Contains(body, []byte(`"tools/call"`)):
			recorder.record(body, r.Header)
			fmt.Fprint(w, "id: first\ndata:\n\n")
		case last == "first":
			fmt.Fprint(w, "id: second\ndata:\n\n")
		case last == "second":
			fmt.Fprintf(w, `data: {"jsonrpc":"2.0","id":%s,"result":{"content":[{"type":"text","text":"resumed"}]}}`+"\n\n", recorder.calls()[0].ID)
		default:
			r.Body = io.NopCloser(bytes.NewReader(body))
			recorder.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	g := serve(t, setup{server: fmt.Sprintf("url = %q", server.URL)})
	g.upstream = recorder
	g.as("alice").session().call("run", `{}`).allowed("resumed")
	g.forwarded(1)
}

func TestRetryIsJudgedByTheReloadedPolicy(t *testing.T) {
	for name, change := range map[string]struct {
		policy  string
		refused func(answer)
	}{
		"tool closed":     {`{"version":"1","default":"deny","methods":["roots/list"]}`, func(a answer) { a.denied("tool_denied") }},
		"question closed": {denyExcept(`"do":{}`), func(a answer) { a.failed("roots/list") }},
	} {
		t.Run(name, func(t *testing.T) {
			eachServerEra(t, "9", func(t *testing.T, g *gateway, c eraClient, _ bool) {
				call := eraSteps("first", "roots/list")
				retry := call + c.begin("tools/call", call).question("roots/list", "first")
				g.write(files{"policy.json": change.policy})
				g.signal(syscall.SIGHUP)
				eventually(t, "the policy is reloaded", func() bool { return strings.Contains(g.log(), "reloaded") })
				change.refused(c.begin("tools/call", retry).rest())
				g.stop()
				g.forwarded(1)
				lacks(t, fmt.Sprint(g.upstream.messages()), `"from"`)
			})
		})
	}
}
