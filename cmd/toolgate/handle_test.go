package main

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func boxPolicy(livesIn string) string {
	return fmt.Sprintf(`{"version": "1", "default": "allow", "handles": {"box": {"lives_in": %q,
		"create": [{"tool": "make", "ids": ["args.name"]}], "use": [{"tool": "run", "id": "args.name"}], "caps": [{"max": 1}]}}}`, livesIn)
}

func (g *gateway) handles() (handles []struct{ ID, Grant, State string }) {
	g.run("handle", "list", "--json").decode(&handles)
	return handles
}

func TestHandlesEndWithTheirProcess(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{policy: boxPolicy("process"), upstream: `idle_timeout = "100ms"`, tables: "[grants.carol]\nupstream = \"sandbox\""})
	alice, bob := g.as("alice"), g.as("bob")
	alice.call("make", `{"name":"demo"}`).allowed()
	bob.call("make", `{"name":"demo"}`).allowed()
	g.as("carol").call("other", `{}`).allowed()
	eventually(t, "the process without handles idles out", func() bool { return strings.Contains(g.log(), "it was idle") })
	alice.call("run", `{"name":"demo"}`).allowed()

	alice.call("other", `{"exit":true}`).failed()
	eventually(t, "the crashed process's handle is gone", func() bool { return len(g.handles()) == 1 })
	alice.call("run", `{"name":"demo"}`).denied("not_owner")
	alice.call("make", `{"name":"demo"}`).allowed()
	bob.call("run", `{"name":"demo"}`).allowed()

	g.kill()
	g.start()
	equal(t, "handles after a restart", len(g.handles()), 0)
}

func TestAnOutcomeIsRecordedAfterTheClientHasGone(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{policy: boxPolicy("server")})
	alice := g.as("alice")
	ctx, hangUp := context.WithCancel(t.Context())
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, alice.url, strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/call",
		"params":{"name":"make","arguments":{"name":"demo","hold":true},
		"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}`))
	must(t, err)
	request.Header = alice.with("Mcp-Protocol-Version", "2026-07-28").with("Mcp-Method", "tools/call").with("Mcp-Name", "make").header
	gone := background(t, func() error {
		response, err := alice.http.Do(request)
		if err == nil {
			response.Body.Close()
		}
		return err
	})
	g.upstream.awaitCalls(t, 1)
	hangUp()
	_ = gone()
	alice.call("make", `{"name":"second"}`).denied("capacity_reached")
	g.upstream.release(t)
	eventually(t, "the handle is live", func() bool { return g.handles()[0].State == "live" })

	g.kill()
	g.start()
	g.as("alice").call("run", `{"name":"demo"}`).allowed()
	g.as("bob").call("run", `{"name":"demo"}`).denied("not_owner")
	g.run("handle", "release", "nothing").exits(1, "no handle")
	g.run("handle", "release", "demo").exits(0)
	g.as("alice").call("make", `{"name":"second"}`).allowed()
}

func TestARefusedCreateFreesItsPlace(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{policy: strings.Replace(boxPolicy("server"), `"handles"`,
		`"tools": {"make": {"limits": [{"counter": "size", "window": "hour", "max": 5, "increment_from": "args.n"}]}}, "handles"`, 1)})
	g.as("alice").call("make", `{"name":"demo","n":6}`).denied("rate_limited")
	g.as("alice").call("make", `{"name":"demo","n":5}`).allowed()
}
