package main

import (
	"fmt"
	"net/http"
	"testing"
)

func TestACallThatRunsOnAfterAHangUpKeepsItsSlot(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{policy: boxPolicy("server"), tables: "[bounds]\nin_flight = 1"})
	making := newEraClient(g, "alice", eraModern).begin("tools/call", `"name":"make","arguments":{"name":"demo","hold":true},`)
	g.upstream.awaitCalls(t, 1)
	making.hangUp()
	<-making.messages
	for range 20 {
		g.as("alice").call("other", `{}`).hasStatus(http.StatusTooManyRequests, "in_flight")
	}
	g.upstream.release(t)
	eventually(t, "the slot is free", func() bool { return g.as("alice").call("other", `{}`).ok() })
}

func TestOneGrantCannotTakeAllOfASharedUpstream(t *testing.T) {
	t.Parallel()
	g := pairing{legacyRevision, legacyRevision, "http"}.serve(t, setup{upstream: `isolation = "shared"`, tables: "[bounds]\nrequests_per_second = 0"})
	alice, bob := newEraClient(g, "alice", legacyRevision), newEraClient(g, "bob", legacyRevision)
	var unanswered []*eraFlow
	for range 64 {
		f := alice.do("a", "elicitation/create")
		f.expect("elicitation/create")
		unanswered = append(unanswered, f)
	}
	alice.do("a", "elicitation/create").rest().allowed("refused", "64 questions open")
	bob.converse("b", "elicitation/create", "elicitation/create").rest().allowed(`from`)

	for n := range 128 {
		alice.request("resources/subscribe", fmt.Sprintf(`{"uri":"test://%d"}`, n)).allowed()
	}
	newEraClient(g, "alice", legacyRevision).request("resources/subscribe", `{"uri":"test://more"}`).failed("128 resources")
	bob.request("resources/subscribe", `{"uri":"test://more"}`).allowed()
	g.run("grant", "revoke", "alice").exits(0)
	for _, f := range unanswered {
		contains(t, f.rest().body, "revoked")
	}
}
