package operations_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func TestRefusedTokensAreCountedInFewRecords(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{OverHTTP: true, Tables: harness.AdminTable})
	g.Run("grant", "revoke", "bob").Exits(0)
	stranger, bob := g.WithToken("not-a-token-of-this-gateway"), g.As("bob")
	for range 50 {
		stranger.Call("run", `{}`).HasStatus(http.StatusUnauthorized)
		bob.Call("run", `{}`).HasStatus(http.StatusUnauthorized)
	}
	g.Run("audit", "list").Exits(0, "bad_token", "revoked", "bob")
	assert.Contains(t, g.Metrics(), `toolgate_tokens_refused_total{code="bad_token"} 50`, `toolgate_tokens_refused_total{code="revoked"} 50`)
	g.Stop()
	var records []struct {
		Code  string
		Count int
	}
	g.Run("audit", "list", "--json").Decode(&records)
	counts := map[string]int{}
	for _, r := range records {
		counts[r.Code] += r.Count
	}
	assert.Equal(t, "requests on record", fmt.Sprint(counts), "map[bad_token:50 revoked:50]")
	assert.Equal(t, "there are few records", len(records) <= 6, true)
	assert.Lacks(t, g.Stored(), "not-a-token-of-this-gateway")
}

func TestReadsAndPromptFetchesAreRecorded(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{OverHTTP: true, Policy: `{"version": "1", "default": "deny", "methods": ["resources/*"]}`, Tables: harness.AdminTable})
	g.Upstream.AnswerWith(t, "resources/read", `{"contents":[]}`)
	g.Upstream.AnswerWith(t, "resources/list", `{"resources":[]}`)
	alice := g.As("alice")
	alice.Request("resources/list", `{}`).Allowed()
	alice.Request("resources/read", `{"uri":"postgres://admin:pw-example@db/x"}`).Allowed()
	alice.Request("prompts/get", `{"name":"greeting"}`).Failed("-32601")
	log := g.Run("audit", "export").Exits(0, `"method":"resources/read"`, "@db/x", `"method":"prompts/get"`, "greeting").Stdout
	assert.Lacks(t, log, "resources/list", "pw-example")
	assert.Contains(t, g.Metrics(), `toolgate_decisions_total{code="",decision="allow",upstream="sandbox"} 1`)
}

func TestACallToAnUpstreamThatIsDownIsRecordedAsDenied(t *testing.T) {
	harness.EachClientEra(t, func(t *testing.T, revision string) {
		g := harness.Serve(t, harness.Setup{Server: `command = ["./absent"]`})
		if revision == harness.LegacyRevision {
			g.As("alice").Call("run", `{}`).Failed()
		} else {
			harness.EraClient{Client: g.As("alice").With("Mcp-Protocol-Version", revision), Modern: true, Token: "1"}.Do("", "").Rest().Failed()
		}
		records := g.Decisions()
		assert.Equal(t, "the record", len(records) == 1 && records[0].Code == "unavailable", true)
	})
}

func TestARedactedResultShowsInTheLog(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{OverHTTP: true, Policy: harness.DenyExcept(`"run": {"plugins": [{"use": "own"}]}`),
		Tables: fmt.Sprintf("[plugins.own]\nwasm = %q\n", harness.Built(t, harness.OwnRule)) + harness.AdminTable})
	g.As("alice").Call("run", `{"code":"hunter2"}`).Allowed("[masked]")
	g.Run("audit", "show", g.Decisions()[0].ID, "--json").Exits(0, `"redacted"`, `"own"`)
	assert.Contains(t, g.Metrics(), `toolgate_results_redacted_total{plugin="own"} 1`)
}

func TestAnAgentCannotRemoveTheCauseOfADenial(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{OverHTTP: true, Policy: `{"version": "1", "default": "deny", "redact": ["args.secret"], "tools": {"run": {"plugins": [{"use": "own"}]}}}`,
		Tables: fmt.Sprintf("[plugins.own]\nwasm = %q\n", harness.Built(t, harness.OwnRule))})
	alice := g.As("alice")
	sentence := strings.TrimPrefix(alice.Call("run", `{"code":"sudo"}`).Denied("plugin_denied").Text, "Policy violation: ")
	for _, secret := range []string{sentence, "alice may not use sudo in run on sandbox", "may not use"} {
		id := alice.Call("run", fmt.Sprintf(`{"code":"sudo","secret":%q}`, secret)).Denied("plugin_denied").Decision.ID
		g.Run("audit", "show", id).Exits(0, sentence)
	}
	id := alice.Call("run", `{"code":"PRIVATE KEY","secret":"the result holds a key"}`).Denied("result_withheld").Decision.ID
	g.Run("audit", "show", id).Exits(0, "the result holds a key")
}

func TestAFullProcessTableShowsEverywhere(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Policy: `{"version": "1", "default": "allow", "needs_own_process": true}`, Tables: harness.AdminTable + "[bounds]\nprocesses = 1"})
	g.As("alice").Call("run", `{}`).Allowed()
	g.As("bob").Call("run", `{}`).Failed("bounds.processes")
	g.Run("call", "run", "--grant", "bob").Exits(1, "bounds.processes") // which fails at its handshake
	var codes []string
	for _, r := range g.Decisions() {
		codes = append(codes, r.Code)
	}
	assert.Equal(t, "the records", fmt.Sprint(codes[:3]), "[ capacity_reached capacity_reached]")
	g.Run("status").Exits(0, "found no room")
	assert.Contains(t, g.Log(), "for want of room")
	assert.Lacks(t, g.Metrics(), `toolgate_upstream_refusals_total{upstream="sandbox"} 0`)
}
