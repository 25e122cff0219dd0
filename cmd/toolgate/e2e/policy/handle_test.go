package policy_test

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func TestHandlesEndWithTheirProcess(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Policy: harness.BoxPolicy("process"), Upstream: `idle_timeout = "100ms"`, Tables: "[grants.carol]\nupstream = \"sandbox\""})
	alice, bob := g.As("alice"), g.As("bob")
	alice.Call("make", `{"name":"demo"}`).Allowed()
	bob.Call("make", `{"name":"demo"}`).Allowed()
	g.As("carol").Call("other", `{}`).Allowed()
	harness.Eventually(t, "the process without handles idles out", func() bool { return strings.Contains(g.Log(), "it was idle") })
	alice.Call("run", `{"name":"demo"}`).Allowed()

	alice.Call("other", `{"exit":true}`).Failed()
	harness.Eventually(t, "the crashed process's handle is gone", func() bool { return len(g.Handles()) == 1 })
	alice.Call("run", `{"name":"demo"}`).Denied("not_owner")
	alice.Call("make", `{"name":"demo"}`).Allowed()
	bob.Call("run", `{"name":"demo"}`).Allowed()

	g.Kill()
	g.Start()
	assert.Equal(t, "handles after a restart", len(g.Handles()), 0)
}

func TestAnOutcomeIsRecordedAfterTheClientHasGone(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Policy: harness.BoxPolicy("server")})
	alice := g.As("alice")
	ctx, hangUp := context.WithCancel(t.Context())
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, alice.URL, strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"tools/call",
		"params":{"name":"make","arguments":{"name":"demo","hold":true},
		"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}`))
	assert.Must(t, err)
	request.Header = alice.With("Mcp-Protocol-Version", "2026-07-28").With("Mcp-Method", "tools/call").With("Mcp-Name", "make").Header
	gone := harness.Background(t, func() error {
		response, err := alice.HTTP.Do(request)
		if err == nil {
			response.Body.Close()
		}
		return err
	})
	g.Upstream.AwaitCalls(t, 1)
	hangUp()
	_ = gone()
	alice.Call("make", `{"name":"second"}`).Denied("capacity_reached")
	g.Upstream.Release(t)
	harness.Eventually(t, "the handle is live", func() bool { return g.Handles()[0].State == "live" })

	g.Kill()
	g.Start()
	g.As("alice").Call("run", `{"name":"demo"}`).Allowed()
	g.As("bob").Call("run", `{"name":"demo"}`).Denied("not_owner")
	g.Run("handle", "release", "nothing").Exits(1, "no handle")
	g.Run("handle", "release", "demo").Exits(0)
	g.As("alice").Call("make", `{"name":"second"}`).Allowed()
}

func TestARefusedCreateFreesItsPlace(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Policy: strings.Replace(harness.BoxPolicy("server"), `"handles"`,
		`"tools": {"make": {"limits": [{"counter": "size", "window": "hour", "max": 5, "increment_from": "args.n"}]}}, "handles"`, 1)})
	g.As("alice").Call("make", `{"name":"demo","n":6}`).Denied("rate_limited")
	g.As("alice").Call("make", `{"name":"demo","n":5}`).Allowed()
}
