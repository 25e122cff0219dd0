package main

import (
	"net/http"
	"strings"
	"testing"
)

// eachServerEra runs a modern client, whose grant has that many calls, against both eras.
func eachServerEra(t *testing.T, calls string, test func(*testing.T, *gateway, eraClient, bool)) {
	for _, server := range []string{legacyRevision, eraModern} {
		t.Run(server, func(t *testing.T) {
			t.Parallel()
			policy := `{"version":"1","default":"allow","tools":{"do":{"rate_limit":"` + calls + `/hour"}}}`
			g := pairing{server: server, transport: "stdio"}.serve(t, setup{policy: policy})
			test(t, g, newEraClient(g, "alice", eraModern), server == eraModern)
		})
	}
}

func TestBridgeRetryIsFreeOnlyOnce(t *testing.T) {
	eachServerEra(t, "1", func(t *testing.T, g *gateway, c eraClient, stateless bool) {
		call := eraSteps("first", "roots/list")
		answers := c.begin("tools/call", call).question("roots/list", "first")
		for _, wrong := range []*eraFlow{
			newEraClient(g, "bob", eraModern).begin("tools/call", call+answers),
			c.begin("tools/call", eraSteps("other", "roots/list")+answers),
			c.begin("tools/call", call+strings.Replace(answers, `"requestState":"`, `"requestState":"AAAA`, 1)),
			c.begin("tools/call", call+`"requestState":"the server's",`),
			c.begin("prompts/get", call+answers),
		} {
			wrong.rest().hasStatus(http.StatusBadRequest, "requestState")
		}
		g.forwarded(1)
		c.begin("tools/call", call+answers).rest().allowed(`{"from":"first"}`)
		equal(t, "legs judged", len(g.decisions()), 2)
		if again := c.begin("tools/call", call+answers).rest(); stateless {
			again.denied("rate_limited")
		} else {
			again.hasStatus(http.StatusBadRequest, "used up")
		}
	})
}

func TestBridgeRetryAfterRestart(t *testing.T) {
	eachServerEra(t, "2", func(_ *testing.T, g *gateway, c eraClient, stateless bool) {
		call := eraSteps("first", "roots/list")
		retry := call + c.begin("tools/call", call).question("roots/list", "first")
		g.stop() // a call that waits for its client must not hold up the drain
		g.start()
		c = newEraClient(g, "alice", eraModern)
		if !stateless {
			c.begin("tools/call", retry).rest().hasStatus(http.StatusBadRequest, "repeat the request")
			return
		}
		c.begin("tools/call", retry).rest().allowed(`{"from":"first"}`)
		c.begin("tools/call", retry).rest().denied("rate_limited")
	})
}
