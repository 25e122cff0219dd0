package plugins_test

import (
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func serveOwnRule(t *testing.T, rules string) (*harness.Gateway, harness.Client) {
	g := harness.Serve(t, harness.Setup{Tables: harness.OwnRuleTable(t) + "\n[approvals]\nhold = \"10ms\"", Policy: harness.DenyExcept(`"run": {"plugins": [{"use": "mine"}], ` + rules + `}`)})
	return g, g.As("alice")
}

func TestOwnRuleJudgesCallsAndFailsClosed(t *testing.T) {
	t.Parallel()
	g, alice := serveOwnRule(t, "")
	alice.Call("run", `{"code": "sudo ls"}`).Denied("plugin_denied", "alice may not use sudo in run on sandbox")
	alice.Call("run", `{"code": "ask"}`).Denied("approval_pending")
	alice.Call("run", `{"code": "panic"}`).Denied("plugin_failed")
	alice.Call("run", `{"code": "spin"}`).Denied("plugin_failed")
	g.Forwarded(0)
	for range 3 { // the rule denies if it remembers a call
		alice.Call("run", `{"code": "ls"}`).Allowed()
	}
}

func TestReplacedArgumentsAreJudgedAgainAndChargedOnce(t *testing.T) {
	t.Parallel()
	g, alice := serveOwnRule(t, `"rate_limit": "2/hour", "deny_if": [{"conditions": [{"path": "args.code", "op": "eq", "value": "reboot"}]}]`)
	alice.Call("run", `{"code": "please reboot"}`).Denied("argument_denied")
	for range 2 {
		assert.Equal(t, "what the upstream got", alice.Call("run", `{"code": "please ls"}`).Allowed().Text, `{"code":"ls"}`)
	}
	alice.Call("run", `{"code": "ls"}`).Denied("rate_limited")
	g.Forwarded(2)
}

func TestResultsAreReplacedOrWithheld(t *testing.T) {
	t.Parallel()
	g, alice := serveOwnRule(t, `"rate_limit": "2/hour"`)
	assert.Lacks(t, alice.Call("run", `{"code": "echo hunter2"}`).Allowed("echo [masked]").Body, "hunter2")
	assert.Lacks(t, alice.Call("run", `{"code": "echo PRIVATE KEY"}`).Denied("result_withheld", "the result holds a key").Body, "PRIVATE")
	alice.Call("run", `{"code": "ls"}`).Denied("rate_limited") // the withheld call ran, so it counts
	g.Forwarded(2)
}

func TestRedactedValuesCannotBlankABuiltInReason(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Policy: `{"version": "1", "default": "deny", "redact": ["args.secrets"]}`})
	g.As("alice").Call("run", `{"secrets":["allowed"]}`).Denied("tool_denied")
	assert.Contains(t, g.Run("audit", "export").Exits(0).Stdout, "run is not allowed by the policy")
}

func TestARedactedValueThatAPluginPrintsIsNotLogged(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Tables: harness.OwnRuleTable(t), Policy: `{"version": "1", "default": "allow", "redact": ["args.key"], "all_tools": {"plugins": [{"use": "mine"}]}}`})
	for _, key := range []string{"hunter2", strings.Repeat("hunter2", 1000)} { // the output is cut short
		g.As("alice").Call("run", `{"code": "panic `+key+`", "key": "`+key+`"}`).Denied("plugin_failed")
	}
	for _, log := range []string{g.Log(), g.Run("audit", "export").Exits(0).Stdout} {
		assert.Contains(t, log, "on request [redacted]")
		assert.Lacks(t, log, "hunter2")
	}
}

func TestARedactedValueThatAPluginQuotesIsNotLogged(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Policy: `{"version": "1", "default": "deny", "redact": ["args.packages", "args.more"], "tools": {"run": {
		"plugins": [{"use": "package-allowlist", "config": {"arguments": {"packages": "pip"}, "allow": {}}}]}}}`})
	g.As("alice").Call("run", `{"packages":["hunter2"],"more":["[red","ted]"]}`).Denied("plugin_denied", "hunter2")
	assert.Contains(t, g.Run("audit", "export").Exits(0).Stdout, `package \"[redacted]\" is not`)
}
