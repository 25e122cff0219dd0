package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func TestRefusedTokensAreCountedInFewRecords(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{overHTTP: true, tables: adminTable})
	g.run("grant", "revoke", "bob").exits(0)
	stranger, bob := g.withToken("not-a-token-of-this-gateway"), g.as("bob")
	for range 50 {
		stranger.call("run", `{}`).hasStatus(http.StatusUnauthorized)
		bob.call("run", `{}`).hasStatus(http.StatusUnauthorized)
	}
	g.run("audit", "list").exits(0, "bad_token", "revoked", "bob")
	contains(t, g.metrics(), `toolgate_tokens_refused_total{code="bad_token"} 50`, `toolgate_tokens_refused_total{code="revoked"} 50`)
	g.stop()
	var records []struct {
		Code  string
		Count int
	}
	g.run("audit", "list", "--json").decode(&records)
	counts := map[string]int{}
	for _, r := range records {
		counts[r.Code] += r.Count
	}
	equal(t, "requests on record", fmt.Sprint(counts), "map[bad_token:50 revoked:50]")
	equal(t, "there are few records", len(records) <= 6, true)
	lacks(t, g.stored(), "not-a-token-of-this-gateway")
}

func TestReadsAndPromptFetchesAreRecorded(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{overHTTP: true, policy: `{"version": "1", "default": "deny", "methods": ["resources/*"]}`, tables: adminTable})
	g.upstream.answerWith(t, "resources/read", `{"contents":[]}`)
	g.upstream.answerWith(t, "resources/list", `{"resources":[]}`)
	alice := g.as("alice")
	alice.request("resources/list", `{}`).allowed()
	alice.request("resources/read", `{"uri":"postgres://admin:pw-example@db/x"}`).allowed()
	alice.request("prompts/get", `{"name":"greeting"}`).failed("-32601")
	log := g.run("audit", "export").exits(0, `"method":"resources/read"`, "@db/x", `"method":"prompts/get"`, "greeting").stdout
	lacks(t, log, "resources/list", "pw-example")
	contains(t, g.metrics(), `toolgate_decisions_total{code="",decision="allow",upstream="sandbox"} 1`)
}

func TestACallToAnUpstreamThatIsDownIsRecordedAsDenied(t *testing.T) {
	eachClientEra(t, func(t *testing.T, revision string) {
		g := serve(t, setup{server: `command = ["./absent"]`})
		if revision == legacyRevision {
			g.as("alice").call("run", `{}`).failed()
		} else {
			eraClient{client: g.as("alice").with("Mcp-Protocol-Version", revision), modern: true, token: "1"}.do("", "").rest().failed()
		}
		records := g.decisions()
		equal(t, "the record", len(records) == 1 && records[0].Code == "unavailable", true)
	})
}

func TestARedactedResultShowsInTheLog(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{overHTTP: true, policy: denyExcept(`"run": {"plugins": [{"use": "own"}]}`),
		tables: fmt.Sprintf("[plugins.own]\nwasm = %q\n", built(t, ownRule)) + adminTable})
	g.as("alice").call("run", `{"code":"hunter2"}`).allowed("[masked]")
	g.run("audit", "show", g.decisions()[0].ID, "--json").exits(0, `"redacted"`, `"own"`)
	contains(t, g.metrics(), `toolgate_results_redacted_total{plugin="own"} 1`)
}

func TestAnAgentCannotRemoveTheCauseOfADenial(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{overHTTP: true, policy: `{"version": "1", "default": "deny", "redact": ["args.secret"], "tools": {"run": {"plugins": [{"use": "own"}]}}}`,
		tables: fmt.Sprintf("[plugins.own]\nwasm = %q\n", built(t, ownRule))})
	alice := g.as("alice")
	sentence := strings.TrimPrefix(alice.call("run", `{"code":"sudo"}`).denied("plugin_denied").text, "Policy violation: ")
	for _, secret := range []string{sentence, "alice may not use sudo in run on sandbox", "may not use"} {
		id := alice.call("run", fmt.Sprintf(`{"code":"sudo","secret":%q}`, secret)).denied("plugin_denied").decision.ID
		g.run("audit", "show", id).exits(0, sentence)
	}
	id := alice.call("run", `{"code":"PRIVATE KEY","secret":"the result holds a key"}`).denied("result_withheld").decision.ID
	g.run("audit", "show", id).exits(0, "the result holds a key")
}

func TestAFullProcessTableShowsEverywhere(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{policy: `{"version": "1", "default": "allow", "needs_own_process": true}`, tables: adminTable + "[bounds]\nprocesses = 1"})
	g.as("alice").call("run", `{}`).allowed()
	g.as("bob").call("run", `{}`).failed("bounds.processes")
	g.run("call", "run", "--grant", "bob").exits(1, "bounds.processes") // which fails at its handshake
	var codes []string
	for _, r := range g.decisions() {
		codes = append(codes, r.Code)
	}
	equal(t, "the records", fmt.Sprint(codes[:3]), "[ capacity_reached capacity_reached]")
	g.run("status").exits(0, "found no room")
	contains(t, g.log(), "for want of room")
	lacks(t, g.metrics(), `toolgate_upstream_refusals_total{upstream="sandbox"} 0`)
}
