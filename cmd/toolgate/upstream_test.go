package main

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
)

func alive(pid int) bool {
	process, err := os.FindProcess(pid)
	return err == nil && process.Signal(syscall.Signal(0)) == nil
}

func TestEachGrantGetsAProcessOnFirstUse(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{})
	equal(t, "messages before the first use", len(g.upstream.messages()), 0)
	for _, grant := range []string{"alice", "alice", "bob"} {
		g.as(grant).session().call("run", `{}`).allowed()
	}
	calls := g.upstream.calls()
	equal(t, "alice's sessions share a process", calls[0].Process == calls[1].Process, true)
	equal(t, "bob shares it", calls[0].Process == calls[2].Process, false)
	equal(t, "handshakes", strings.Count(fmt.Sprint(g.upstream.messages()), `"method":"initialize"`), 2)
}

func TestChildGetsOnlyTheDeclaredEnvironment(t *testing.T) {
	t.Parallel()
	g := prepare(t, setup{upstream: `env.DECLARED = "${GATEWAY_SECRET}"`})
	g.run("check").exits(1, "GATEWAY_SECRET")
	g.env = []string{"GATEWAY_SECRET=swordfish"}
	g.start()
	g.as("alice").call("run", `{"getenv": "DECLARED"}`).allowed("swordfish")
	equal(t, "an undeclared variable", g.as("alice").call("run", `{"getenv": "GATEWAY_SECRET"}`).allowed().text, "")
}

func TestCrashedCallIsChargedAndNotReplayed(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{policy: denyExcept(`"run": {"rate_limit": "1/hour"}, "other": {}`)})
	alice := g.as("alice")
	alice.call("run", `{"exit": true}`).failed("sandbox")
	eventually(t, "the upstream is back", func() bool { return alice.call("other", `{}`).ok() })
	alice.call("run", `{}`).denied("rate_limited")
	g.forwarded(2)
}

func TestSilentUpstreamTimesOut(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{upstream: `timeout = "1s"`})
	equal(t, "code", g.as("alice").call("run", `{"hold": true}`).failed("sandbox").Error.Code, -31001)
}

func TestUpstreamThatDoesNotStartCostsNoQuota(t *testing.T) {
	t.Parallel()
	need(t, "sh")
	g := serve(t, setup{
		policy: denyExcept(`"run": {"rate_limit": "1/hour"}`),
		server: strings.Replace(upstream{t.TempDir()}.overStdio(t), "[", `["sh", "-c", 'test -e mended || exit 7; exec "$0"', `, 1),
	})
	alice := g.as("alice")
	alice.call("run", `{}`).failed("sandbox", "exit status 7")
	alice.call("run", `{}`).failed("sandbox")
	g.write(files{"mended": ""})
	var last answer
	eventually(t, "the upstream starts", func() bool { last = alice.call("run", `{}`); return last.Error == nil })
	last.allowed()
	alice.call("run", `{}`).denied("rate_limited")
}

func TestHTTPUpstreamGetsItsOwnHeadersAndSessions(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{overHTTP: true, upstream: `headers = { X-Api-Key = "upstream-key" }`, policy: denyExcept(`"run": {}`)})
	alice := g.as("alice").with("Cookie", "a=b").session()
	contains(t, alice.request("tools/list", `{}`).allowed().body, `"run"`)
	alice.call("run", `{"n": 1}`).allowed(`{"n":1}`)
	alice.call("other", `{}`).denied("tool_denied")
	g.as("bob").call("run", `{}`).allowed()
	g.forwarded(2)

	for _, m := range g.upstream.messages() {
		equal(t, "the declared header", m.Header.Get("X-Api-Key"), "upstream-key")
		equal(t, "the client's headers", m.Header.Get("Authorization")+m.Header.Get("Cookie"), "")
	}
	calls := g.upstream.calls()
	equal(t, "the grants share a session", calls[0].Header.Get("Mcp-Session-Id") == calls[1].Header.Get("Mcp-Session-Id"), false)
}

func TestResultsPassUnchanged(t *testing.T) {
	t.Parallel()
	const result = `{"content":[],"structuredContent":{"n":12345678901234567890},"future":1.0}`
	for _, overHTTP := range []bool{false, true} {
		g := serve(t, setup{overHTTP: overHTTP})
		g.upstream.answerWith(t, "resources/list", `{"resources":[{"uri":"test:a","name":"a"}]}`)
		equal(t, "the result", string(g.as("alice").call("run", `{"result":`+result+`}`).allowed().Result), result)
		contains(t, g.as("alice").request("resources/list", `{}`).allowed().body, "test:a")
	}
}
