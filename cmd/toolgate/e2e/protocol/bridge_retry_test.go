package protocol_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

// eachServerEra runs a modern client, whose grant has that many calls, against both eras.
func eachServerEra(t *testing.T, calls string, test func(*testing.T, *harness.Gateway, harness.EraClient, bool)) {
	for _, server := range []string{harness.LegacyRevision, harness.EraModern} {
		t.Run(server, func(t *testing.T) {
			t.Parallel()
			policy := `{"version":"1","default":"allow","tools":{"do":{"rate_limit":"` + calls + `/hour"}}}`
			g := harness.Pairing{Server: server, Transport: "stdio"}.Serve(t, harness.Setup{Policy: policy})
			test(t, g, harness.NewEraClient(g, "alice", harness.EraModern), server == harness.EraModern)
		})
	}
}

func TestBridgeRetryIsFreeOnlyOnce(t *testing.T) {
	eachServerEra(t, "1", func(t *testing.T, g *harness.Gateway, c harness.EraClient, stateless bool) {
		call := harness.EraSteps("first", "roots/list")
		answers := c.Begin("tools/call", call).Question("roots/list", "first")
		for _, wrong := range []*harness.EraFlow{
			harness.NewEraClient(g, "bob", harness.EraModern).Begin("tools/call", call+answers),
			c.Begin("tools/call", harness.EraSteps("other", "roots/list")+answers),
			c.Begin("tools/call", call+strings.Replace(answers, `"requestState":"`, `"requestState":"AAAA`, 1)),
			c.Begin("tools/call", call+`"requestState":"the server's",`),
			c.Begin("prompts/get", call+answers),
		} {
			wrong.Rest().HasStatus(http.StatusBadRequest, "requestState")
		}
		g.Forwarded(1)
		c.Begin("tools/call", call+answers).Rest().Allowed(`{"from":"first"}`)
		assert.Equal(t, "legs judged", len(g.Decisions()), 2)
		if again := c.Begin("tools/call", call+answers).Rest(); stateless {
			again.Denied("rate_limited")
		} else {
			again.HasStatus(http.StatusBadRequest, "used up")
		}
	})
}

func TestBridgeRetryAfterRestart(t *testing.T) {
	eachServerEra(t, "2", func(_ *testing.T, g *harness.Gateway, c harness.EraClient, stateless bool) {
		call := harness.EraSteps("first", "roots/list")
		retry := call + c.Begin("tools/call", call).Question("roots/list", "first")
		g.Stop() // a call that waits for its client must not hold up the drain
		g.Start()
		c = harness.NewEraClient(g, "alice", harness.EraModern)
		if !stateless {
			c.Begin("tools/call", retry).Rest().HasStatus(http.StatusBadRequest, "repeat the request")
			return
		}
		c.Begin("tools/call", retry).Rest().Allowed(`{"from":"first"}`)
		c.Begin("tools/call", retry).Rest().Denied("rate_limited")
	})
}
