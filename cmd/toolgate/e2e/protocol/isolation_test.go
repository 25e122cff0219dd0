package protocol_test

import (
	"fmt"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func TestIsolationPlaces(t *testing.T) {
	for isolation, want := range map[string]int{"shared": 1, "grant": 2, "session": 4} {
		for _, transport := range []string{"stdio", "http"} {
			t.Run(isolation+" by "+transport, func(t *testing.T) {
				t.Parallel()
				g := harness.Pairing{Server: harness.LegacyRevision, Transport: transport}.Serve(t, harness.Setup{Upstream: fmt.Sprintf("isolation = %q", isolation)})
				places := map[string]bool{}
				for _, who := range [][2]string{{"alice", harness.LegacyRevision}, {"alice", harness.LegacyRevision}, {"alice", harness.EraModern}, {"alice", harness.EraModern}, {"bob", harness.EraModern}} {
					places[harness.NewEraClient(g, who[0], who[1]).Do("", "").Rest().Allowed().Text] = true
				}
				assert.Equal(t, "processes or sessions", len(places), want)
			})
		}
	}
}

func TestIsolationOnASharedServer(t *testing.T) {
	harness.EachPairing(t, func(t *testing.T, p harness.Pairing) {
		g := p.Serve(t, harness.Setup{Upstream: `isolation = "shared"`})
		alice, bob := harness.NewEraClient(g, "alice", p.Client).Logging("debug"), harness.NewEraClient(g, "bob", p.Client).Logging("debug")
		// Both use the same request id and progress token.
		held := bob.Do("bob", "progress hold")
		held.Expect("notifications/progress", "bob")

		said := alice.Do("alice", "progress log").Rest().Allowed("alice")
		assert.Contains(t, said.Body, "notifications/progress")
		if p.Transport == "http" { // a stream says whose a line is
			assert.Contains(t, said.Body, "notifications/message")
		} else {
			assert.Lacks(t, said.Body, "notifications/message")
		}
		for _, method := range eraQuestions {
			if p.Transport == "http" || p.Server == harness.EraModern {
				alice.Converse("alice", method, method).Rest().Allowed(`{"from":"alice"}`)
			} else {
				alice.Do("alice", method).Rest().Allowed("refused", "only grant")
			}
		}
		assert.Lacks(t, harness.EraHeard(g, "stopped tools/call"), "stopped")
		held.Cancel()
		for raw := range held.Messages {
			assert.Lacks(t, raw, "alice")
		}
	})
}

func TestIsolationOfReplies(t *testing.T) {
	harness.EachPairing(t, func(t *testing.T, p harness.Pairing) {
		g := p.Serve(t, harness.Setup{Upstream: `isolation = "shared"`})
		flows := map[string]*harness.EraFlow{}
		for grant, c := range map[string]harness.EraClient{"alice": harness.NewEraClient(g, "alice", p.Client), "bob": harness.NewEraClient(g, "bob", p.Client)} {
			for i := range 10 {
				tag := fmt.Sprintf("%s-%d", grant, i)
				flows[tag] = c.Do(tag, "progress")
			}
		}
		for tag, f := range flows {
			f.Expect("notifications/progress", tag)
			assert.Equal(t, "other events", len(f.Rest().Allowed(tag).Events), 0)
		}
	})
}

func TestIsolationOfALateQuestion(t *testing.T) {
	t.Parallel()
	g := harness.Pairing{Server: harness.LegacyRevision, Transport: "stdio"}.Serve(t, harness.Setup{Upstream: `isolation = "shared"`})
	alice := harness.NewEraClient(g, "alice", harness.LegacyRevision)
	alice.Converse("alice", "roots/list defer", "roots/list").Rest().Allowed(`{"from":"alice"}`)
	for _, revision := range []string{harness.LegacyRevision, harness.EraModern} {
		harness.NewEraClient(g, "bob", revision).Do("bob", "deferred").Expect("", "only grant")
	}
}
