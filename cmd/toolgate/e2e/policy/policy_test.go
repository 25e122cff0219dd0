package policy_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func TestPolicyLayerFilesAreEnforcedUnchanged(t *testing.T) {
	t.Parallel()
	for tool, limit := range map[string]int{
		"launch_sandbox": 10, "sandbox_install": 10, "sandbox_session": 10, "stop_sandbox": 10, "terminate_sandbox": 30,
	} {
		t.Run(tool, func(t *testing.T) {
			t.Parallel()
			g := harness.Serve(t, harness.Setup{Policy: harness.ReadFile(t, harness.Repository, "testdata/policylayer", tool+".json")})
			alice := g.As("alice")
			for range limit {
				alice.Call(tool, `{}`).Allowed()
			}
			assert.Equal(t, "rule", alice.Call(tool, `{}`).Denied("rate_limited").Decision.Rule, "/tools/"+tool+"/limits/0")
			alice.Call("other", `{}`).Denied("tool_denied")
			g.As("bob").Call(tool, `{}`).Allowed()
			g.Forwarded(limit + 1)
		})
	}
}

func TestRefusedCallsNeverReachTheUpstream(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Tables: "[approvals]\nhold = \"10ms\"", Policy: `{"version": "1", "default": "deny", "hide": ["secret"], "tools": {
		"other":   {"action": "deny", "reason": "Ask the platform team."},
		"destroy": {"action": "require_approval"},
		"install": {"rate_limit": {"max": 1, "window": 3600},
		            "plugins": [{"use": "package-allowlist", "config": {"arguments": {"packages": "pip"}, "allow": {"pip": ["numpy"]}}}]},
		"run": {
			"require": [{"conditions": [{"path": "args.ttl", "op": "lte", "value": 60, "default": 30}], "on_deny": "A minute at most."}],
			"deny_if": [{"conditions": [{"path": "args.language", "op": "eq", "value": "bash"}]}]}}}`})
	alice := g.As("alice").Session()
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
		assert.Contains(t, alice.Call(c.tool, c.arguments).Denied(c.code, "Policy violation", c.text).Decision.Rule, c.rule)
	}
	alice.Request("resources/list", `{}`).Failed()
	assert.Lacks(t, fmt.Sprint(g.Upstream.Messages()), "tools/call", "resources/list")

	alice.Call("install", `{"packages": ["numpy"]}`).Allowed() // the denials took no quota
	alice.Call("install", `{"packages": ["numpy"]}`).Denied("rate_limited")
	alice.Call("run", `{"ttl": 60}`).Allowed()
	g.Forwarded(2)

	tools := alice.Request("tools/list", `{}`).Allowed().Body
	assert.Contains(t, tools, `"run"`, `"other"`)
	assert.Lacks(t, tools, "secret")
}

func TestGrantWithoutAPolicyIsDenied(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Tables: "[upstreams.bare]\nbuiltin = \"practice\"\n[grants.carol]\nupstream = \"bare\""})
	g.As("carol").Call("sandbox_session", `{"action": "list"}`).Denied("tool_denied")
}

func TestReportModeRecordsWhatItWouldDeny(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Tables: harness.OwnRuleTable(t), Policy: `{"version": "1", "default": "deny", "mode": "report", "hide": ["secret"], "tools": {
		"once":  {"rate_limit": "1/hour"},
		"other": {"deny_if": [{"conditions": []}]},
		"run":   {"plugins": [{"use": "mine"}]}}}`})
	alice := g.As("alice")
	for _, tool := range []string{"unlisted", "once", "once", "other", "run"} {
		alice.Call(tool, `{"code": "sudo ls"}`).Allowed()
	}
	alice.Call("secret", `{}`).Denied("tool_denied")
	g.Forwarded(5)

	var got []string
	for _, r := range g.Decisions() {
		got = append(got, r.Decision+":"+r.WouldDeny)
	}
	assert.Equal(t, "decisions", strings.Join(got, " "), "allow:tool_denied allow: allow:rate_limited allow:argument_denied allow:plugin_denied deny:")
}
