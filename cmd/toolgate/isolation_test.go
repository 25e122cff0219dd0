package main

import (
	"fmt"
	"testing"
)

func TestIsolationPlaces(t *testing.T) {
	for isolation, want := range map[string]int{"shared": 1, "grant": 2, "session": 4} {
		for _, transport := range []string{"stdio", "http"} {
			t.Run(isolation+" by "+transport, func(t *testing.T) {
				t.Parallel()
				g := pairing{server: legacyRevision, transport: transport}.serve(t, setup{upstream: fmt.Sprintf("isolation = %q", isolation)})
				places := map[string]bool{}
				for _, who := range [][2]string{{"alice", legacyRevision}, {"alice", legacyRevision}, {"alice", eraModern}, {"alice", eraModern}, {"bob", eraModern}} {
					places[newEraClient(g, who[0], who[1]).do("", "").rest().allowed().text] = true
				}
				equal(t, "processes or sessions", len(places), want)
			})
		}
	}
}

func TestIsolationOnASharedServer(t *testing.T) {
	eachPairing(t, func(t *testing.T, p pairing) {
		g := p.serve(t, setup{upstream: `isolation = "shared"`})
		alice, bob := newEraClient(g, "alice", p.client).logging("debug"), newEraClient(g, "bob", p.client).logging("debug")
		// Both use the same request id and progress token.
		held := bob.do("bob", "progress hold")
		held.expect("notifications/progress", "bob")

		said := alice.do("alice", "progress log").rest().allowed("alice")
		contains(t, said.body, "notifications/progress")
		if p.transport == "http" { // a stream says whose a line is
			contains(t, said.body, "notifications/message")
		} else {
			lacks(t, said.body, "notifications/message")
		}
		for _, method := range eraQuestions {
			if p.transport == "http" || p.server == eraModern {
				alice.converse("alice", method, method).rest().allowed(`{"from":"alice"}`)
			} else {
				alice.do("alice", method).rest().allowed("refused", "only grant")
			}
		}
		lacks(t, eraHeard(g, "stopped tools/call"), "stopped")
		held.cancel()
		for raw := range held.messages {
			lacks(t, raw, "alice")
		}
	})
}

func TestIsolationOfReplies(t *testing.T) {
	eachPairing(t, func(t *testing.T, p pairing) {
		g := p.serve(t, setup{upstream: `isolation = "shared"`})
		flows := map[string]*eraFlow{}
		for grant, c := range map[string]eraClient{"alice": newEraClient(g, "alice", p.client), "bob": newEraClient(g, "bob", p.client)} {
			for i := range 10 {
				tag := fmt.Sprintf("%s-%d", grant, i)
				flows[tag] = c.do(tag, "progress")
			}
		}
		for tag, f := range flows {
			f.expect("notifications/progress", tag)
			equal(t, "other events", len(f.rest().allowed(tag).events), 0)
		}
	})
}

func TestIsolationOfALateQuestion(t *testing.T) {
	t.Parallel()
	g := pairing{server: legacyRevision, transport: "stdio"}.serve(t, setup{upstream: `isolation = "shared"`})
	alice := newEraClient(g, "alice", legacyRevision)
	alice.converse("alice", "roots/list defer", "roots/list").rest().allowed(`{"from":"alice"}`)
	for _, revision := range []string{legacyRevision, eraModern} {
		newEraClient(g, "bob", revision).do("bob", "deferred").expect("", "only grant")
	}
}
