package upstreams_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func TestEachGrantGetsAProcessOnFirstUse(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{})
	assert.Equal(t, "messages before the first use", len(g.Upstream.Messages()), 0)
	for _, grant := range []string{"alice", "alice", "bob"} {
		g.As(grant).Session().Call("run", `{}`).Allowed()
	}
	calls := g.Upstream.Calls()
	assert.Equal(t, "alice's sessions share a process", calls[0].Process == calls[1].Process, true)
	assert.Equal(t, "bob shares it", calls[0].Process == calls[2].Process, false)
	assert.Equal(t, "handshakes", strings.Count(fmt.Sprint(g.Upstream.Messages()), `"method":"initialize"`), 2)
}

func TestChildGetsOnlyTheDeclaredEnvironment(t *testing.T) {
	t.Parallel()
	g := harness.Prepare(t, harness.Setup{Upstream: `env.DECLARED = "${GATEWAY_SECRET}"`})
	g.Run("check").Exits(1, "GATEWAY_SECRET")
	g.Env = []string{"GATEWAY_SECRET=swordfish"}
	g.Start()
	g.As("alice").Call("run", `{"getenv": "DECLARED"}`).Allowed("swordfish")
	assert.Equal(t, "an undeclared variable", g.As("alice").Call("run", `{"getenv": "GATEWAY_SECRET"}`).Allowed().Text, "")
}

func TestCrashedCallIsChargedAndNotReplayed(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Policy: harness.DenyExcept(`"run": {"rate_limit": "1/hour"}, "other": {}`)})
	alice := g.As("alice")
	alice.Call("run", `{"exit": true}`).Failed("sandbox")
	harness.Eventually(t, "the upstream is back", func() bool { return alice.Call("other", `{}`).OK() })
	alice.Call("run", `{}`).Denied("rate_limited")
	g.Forwarded(2)
}

func TestSilentUpstreamTimesOut(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Upstream: `timeout = "1s"`})
	assert.Equal(t, "code", g.As("alice").Call("run", `{"hold": true}`).Failed("sandbox").Error.Code, -31001)
}

func TestUpstreamThatDoesNotStartCostsNoQuota(t *testing.T) {
	t.Parallel()
	harness.Need(t, "sh")
	g := harness.Serve(t, harness.Setup{
		Policy: harness.DenyExcept(`"run": {"rate_limit": "1/hour"}`),
		Server: strings.Replace(harness.Upstream{Dir: t.TempDir()}.OverStdio(t), "[", `["sh", "-c", 'test -e mended || exit 7; exec "$0"', `, 1),
	})
	alice := g.As("alice")
	alice.Call("run", `{}`).Failed("sandbox", "exit status 7")
	alice.Call("run", `{}`).Failed("sandbox")
	g.Write(harness.Files{"mended": ""})
	var last harness.Answer
	harness.Eventually(t, "the upstream starts", func() bool { last = alice.Call("run", `{}`); return last.Error == nil })
	last.Allowed()
	alice.Call("run", `{}`).Denied("rate_limited")
}

func TestHTTPUpstreamGetsItsOwnHeadersAndSessions(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{OverHTTP: true, Upstream: `headers = { X-Api-Key = "upstream-key" }`, Policy: harness.DenyExcept(`"run": {}`)})
	alice := g.As("alice").With("Cookie", "a=b").Session()
	assert.Contains(t, alice.Request("tools/list", `{}`).Allowed().Body, `"run"`)
	alice.Call("run", `{"n": 1}`).Allowed(`{"n":1}`)
	alice.Call("other", `{}`).Denied("tool_denied")
	g.As("bob").Call("run", `{}`).Allowed()
	g.Forwarded(2)

	for _, m := range g.Upstream.Messages() {
		assert.Equal(t, "the declared header", m.Header.Get("X-Api-Key"), "upstream-key")
		assert.Equal(t, "the client's headers", m.Header.Get("Authorization")+m.Header.Get("Cookie"), "")
	}
	calls := g.Upstream.Calls()
	assert.Equal(t, "the grants share a session", calls[0].Header.Get("Mcp-Session-Id") == calls[1].Header.Get("Mcp-Session-Id"), false)
}

func TestResultsPassUnchanged(t *testing.T) {
	t.Parallel()
	const result = `{"content":[],"structuredContent":{"n":12345678901234567890},"future":1.0}`
	for _, overHTTP := range []bool{false, true} {
		g := harness.Serve(t, harness.Setup{OverHTTP: overHTTP})
		g.Upstream.AnswerWith(t, "resources/list", `{"resources":[{"uri":"test:a","name":"a"}]}`)
		assert.Equal(t, "the result", string(g.As("alice").Call("run", `{"result":`+result+`}`).Allowed().Result), result)
		assert.Contains(t, g.As("alice").Request("resources/list", `{}`).Allowed().Body, "test:a")
	}
}
