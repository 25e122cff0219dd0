package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestPolicyLayerFilesAreEnforcedUnchanged(t *testing.T) {
	t.Parallel()
	for tool, limit := range map[string]int{
		"launch_sandbox": 10, "sandbox_install": 10, "sandbox_session": 10, "stop_sandbox": 10, "terminate_sandbox": 30,
	} {
		t.Run(tool, func(t *testing.T) {
			t.Parallel()
			g := serve(t, setup{policy: readFile(t, repository, "testdata/policylayer", tool+".json")})
			alice := g.as("alice")
			for range limit {
				alice.call(tool, `{}`).allowed()
			}
			equal(t, "rule", alice.call(tool, `{}`).denied("rate_limited").decision.Rule, "/tools/"+tool+"/limits/0")
			alice.call("other", `{}`).denied("tool_denied")
			g.as("bob").call(tool, `{}`).allowed()
			g.forwarded(limit + 1)
		})
	}
}

func TestRefusedCallsNeverReachTheUpstream(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{tables: "[approvals]\nhold = \"10ms\"", policy: `{"version": "1", "default": "deny", "hide": ["secret"], "tools": {
		"other":   {"action": "deny", "reason": "Ask the platform team."},
		"destroy": {"action": "require_approval"},
		"install": {"rate_limit": {"max": 1, "window": 3600},
		            "plugins": [{"use": "package-allowlist", "config": {"arguments": {"packages": "pip"}, "allow": {"pip": ["numpy"]}}}]},
		"run": {
			"require": [{"conditions": [{"path": "args.ttl", "op": "lte", "value": 60, "default": 30}], "on_deny": "A minute at most."}],
			"deny_if": [{"conditions": [{"path": "args.language", "op": "eq", "value": "bash"}]}]}}}`})
	alice := g.as("alice").session()
	for _, c := range []struct{ tool, arguments, code, rule, text string }{
		{"unlisted", `{}`, "tool_denied", "/default", "unlisted"},
		{"secret", `{}`, "tool_denied", "/default", "secret"},
		{"other", `{}`, "tool_denied", "/tools/other", "Ask the platform team."},
		{"destroy", `{}`, "approval_pending", "/tools/destroy", "approval"},
		{"run", `{"ttl": 61}`, "argument_denied", "/tools/run/require/0", "A minute at most."},
		{"run", `{"ttl": "8"}`, "argument_denied", "/tools/run/require/0", "ttl"},
		{"run", `{"TTL": 61}`, "argument_denied", "/tools/run/require/0", "TTL"},
		{"run", `{"language": "bash"}`, "argument_denied", "/tools/run/deny_if/0", "language"},
		{"install", `{"packages": ["numpy", "leftpad"]}`, "plugin_denied", "/tools/install/plugins/0", "leftpad"},
		{"install", `{"packages": "numpy"}`, "plugin_denied", "/tools/install/plugins/0", "packages"},
	} {
		contains(t, alice.call(c.tool, c.arguments).denied(c.code, "Policy violation", c.text).decision.Rule, c.rule)
	}
	alice.request("resources/list", `{}`).failed()
	lacks(t, fmt.Sprint(g.upstream.messages()), "tools/call", "resources/list")

	alice.call("install", `{"packages": ["numpy"]}`).allowed() // the denials took no quota
	alice.call("install", `{"packages": ["numpy"]}`).denied("rate_limited")
	alice.call("run", `{"ttl": 60}`).allowed()
	g.forwarded(2)

	tools := alice.request("tools/list", `{}`).allowed().body
	contains(t, tools, `"run"`, `"other"`)
	lacks(t, tools, "secret")
}

func TestGrantWithoutAPolicyIsDenied(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{tables: "[upstreams.bare]\nbuiltin = \"practice\"\n[grants.carol]\nupstream = \"bare\""})
	g.as("carol").call("sandbox_session", `{"action": "list"}`).denied("tool_denied")
}

func TestReportModeRecordsWhatItWouldDeny(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{tables: ownRuleTable(t), policy: `{"version": "1", "default": "deny", "mode": "report", "hide": ["secret"], "tools": {
		"once":  {"rate_limit": "1/hour"},
		"other": {"deny_if": [{"conditions": []}]},
		"run":   {"plugins": [{"use": "mine"}]}}}`})
	alice := g.as("alice")
	for _, tool := range []string{"unlisted", "once", "once", "other", "run"} {
		alice.call(tool, `{"code": "sudo ls"}`).allowed()
	}
	alice.call("secret", `{}`).denied("tool_denied")
	g.forwarded(5)

	var got []string
	for _, r := range g.decisions() {
		got = append(got, r.Decision+":"+r.WouldDeny)
	}
	equal(t, "decisions", strings.Join(got, " "), "allow:tool_denied allow: allow:rate_limited allow:argument_denied allow:plugin_denied deny:")
}
