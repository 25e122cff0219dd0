package protocol_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func TestUpstreamStreamIsResumedWithoutRepeatingTheCall(t *testing.T) {
	recorder := harness.Upstream{Dir: t.TempDir()}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		switch last := r.Header.Get("Last-Event-ID"); {
		case bytes.Contains(body, []byte(`"tools/call"`)):
			recorder.Record(body, r.Header)
			fmt.Fprint(w, "id: first\ndata:\n\n")
		case last == "first":
			fmt.Fprint(w, "id: second\ndata:\n\n")
		case last == "second":
			fmt.Fprintf(w, `data: {"jsonrpc":"2.0","id":%s,"result":{"content":[{"type":"text","text":"resumed"}]}}`+"\n\n", recorder.Calls()[0].ID)
		default:
			r.Body = io.NopCloser(bytes.NewReader(body))
			recorder.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	g := harness.Serve(t, harness.Setup{Server: fmt.Sprintf("url = %q", server.URL)})
	g.Upstream = recorder
	g.As("alice").Session().Call("run", `{}`).Allowed("resumed")
	g.Forwarded(1)
}

func TestRetryIsJudgedByTheReloadedPolicy(t *testing.T) {
	for name, change := range map[string]struct {
		policy  string
		refused func(harness.Answer)
	}{
		"tool closed":     {`{"version":"1","default":"deny","methods":["roots/list"]}`, func(a harness.Answer) { a.Denied("tool_denied") }},
		"question closed": {harness.DenyExcept(`"do":{}`), func(a harness.Answer) { a.Failed("roots/list") }},
	} {
		t.Run(name, func(t *testing.T) {
			eachServerEra(t, "9", func(t *testing.T, g *harness.Gateway, c harness.EraClient, _ bool) {
				call := harness.EraSteps("first", "roots/list")
				retry := call + c.Begin("tools/call", call).Question("roots/list", "first")
				g.Write(harness.Files{"policy.json": change.policy})
				g.Signal(syscall.SIGHUP)
				harness.Eventually(t, "the policy is reloaded", func() bool { return strings.Contains(g.Log(), "reloaded") })
				change.refused(c.Begin("tools/call", retry).Rest())
				g.Stop()
				g.Forwarded(1)
				assert.Lacks(t, fmt.Sprint(g.Upstream.Messages()), `"from"`)
			})
		})
	}
}
