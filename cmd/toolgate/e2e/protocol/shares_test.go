package protocol_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func TestACallThatRunsOnAfterAHangUpKeepsItsSlot(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Policy: harness.BoxPolicy("server"), Tables: "[bounds]\nin_flight = 1"})
	making := harness.NewEraClient(g, "alice", harness.EraModern).Begin("tools/call", `"name":"make","arguments":{"name":"demo","hold":true},`)
	g.Upstream.AwaitCalls(t, 1)
	making.HangUp()
	<-making.Messages
	for range 20 {
		g.As("alice").Call("other", `{}`).HasStatus(http.StatusTooManyRequests, "in_flight")
	}
	g.Upstream.Release(t)
	harness.Eventually(t, "the slot is free", func() bool { return g.As("alice").Call("other", `{}`).OK() })
}

func TestOneGrantCannotTakeAllOfASharedUpstream(t *testing.T) {
	t.Parallel()
	g := harness.Pairing{Client: harness.LegacyRevision, Server: harness.LegacyRevision, Transport: "http"}.Serve(t, harness.Setup{Upstream: `isolation = "shared"`, Tables: "[bounds]\nrequests_per_second = 0"})
	alice, bob := harness.NewEraClient(g, "alice", harness.LegacyRevision), harness.NewEraClient(g, "bob", harness.LegacyRevision)
	var unanswered []*harness.EraFlow
	for range 64 {
		f := alice.Do("a", "elicitation/create")
		f.Expect("elicitation/create")
		unanswered = append(unanswered, f)
	}
	alice.Do("a", "elicitation/create").Rest().Allowed("refused", "64 questions open")
	bob.Converse("b", "elicitation/create", "elicitation/create").Rest().Allowed(`from`)

	for n := range 128 {
		alice.Request("resources/subscribe", fmt.Sprintf(`{"uri":"test://%d"}`, n)).Allowed()
	}
	harness.NewEraClient(g, "alice", harness.LegacyRevision).Request("resources/subscribe", `{"uri":"test://more"}`).Failed("128 resources")
	bob.Request("resources/subscribe", `{"uri":"test://more"}`).Allowed()
	g.Run("grant", "revoke", "alice").Exits(0)
	for _, f := range unanswered {
		assert.Contains(t, f.Rest().Body, "revoked")
	}
}
