package main

import (
	"fmt"
	"testing"
)

func TestAuditHasNamesButNoValues(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{policy: denyExcept(`"run": {}`)})
	const arguments = `{"password": "correct horse"}`
	g.as("alice").call("run", arguments).allowed("correct horse")
	id := g.as("bob").call("other", arguments).denied("tool_denied").decision.ID

	records := g.decisions()
	if len(records) != 2 {
		t.Fatalf("want two decisions, got %+v", records)
	}
	names := []string{"password"}
	equal(t, "the first", fmt.Sprint(records[0]), fmt.Sprint(record{records[0].ID, "alice", "sandbox", "run", "allow", "", records[0].Rule, "", names}))
	equal(t, "the second", fmt.Sprint(records[1]), fmt.Sprint(record{id, "bob", "sandbox", "other", "deny", "tool_denied", "/default", "", names}))
	g.run("audit", "show", id).exits(0, "tool_denied", "password", "policy.json")
	lacks(t, g.run("audit", "list", "--decision", "deny").exits(0, id).stdout, "alice")
	g.stop()
	lacks(t, g.stored(), "correct horse")
}

func TestDecisionIsOnRecordBeforeTheUpstreamAnswers(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{policy: denyExcept(`"run": {"rate_limit": "1/hour"}`)})
	alice := g.as("alice")
	call := background(t, func() answer { return alice.call("run", `{"hold": true}`) })
	g.upstream.awaitCalls(t, 1)
	g.kill()
	equal(t, "the call got an answer", call().ok(), false)
	equal(t, "decisions", len(g.decisions()), 1)
	g.start()
	g.as("alice").call("run", `{}`).denied("rate_limited")
}
