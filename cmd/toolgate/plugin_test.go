package main

import (
	"fmt"
	"strings"
	"testing"
)

// ownRuleTable declares testdata/rule as the plugin "mine".
func ownRuleTable(t *testing.T) string {
	return fmt.Sprintf("[plugins.mine]\nwasm = %q\ntimeout = \"2s\"\n", built(t, ownRule))
}

func serveOwnRule(t *testing.T, rules string) (*gateway, client) {
	g := serve(t, setup{tables: ownRuleTable(t) + "\n[approvals]\nhold = \"10ms\"", policy: denyExcept(`"run": {"plugins": [{"use": "mine"}], ` + rules + `}`)})
	return g, g.as("alice")
}

func TestOwnRuleJudgesCallsAndFailsClosed(t *testing.T) {
	t.Parallel()
	g, alice := serveOwnRule(t, "")
	alice.call("run", `{"code": "sudo ls"}`).denied("plugin_denied", "alice may not use sudo in run on sandbox")
	alice.call("run", `{"code": "ask"}`).denied("approval_pending")
	alice.call("run", `{"code": "panic"}`).denied("plugin_failed")
	alice.call("run", `{"code": "spin"}`).denied("plugin_failed")
	g.forwarded(0)
	for range 3 { // the rule denies if it remembers a call
		alice.call("run", `{"code": "ls"}`).allowed()
	}
}

func TestReplacedArgumentsAreJudgedAgainAndChargedOnce(t *testing.T) {
	t.Parallel()
	g, alice := serveOwnRule(t, `"rate_limit": "2/hour", "deny_if": [{"conditions": [{"path": "args.code", "op": "eq", "value": "reboot"}]}]`)
	alice.call("run", `{"code": "please reboot"}`).denied("argument_denied")
	for range 2 {
		equal(t, "what the upstream got", alice.call("run", `{"code": "please ls"}`).allowed().text, `{"code":"ls"}`)
	}
	alice.call("run", `{"code": "ls"}`).denied("rate_limited")
	g.forwarded(2)
}

func TestResultsAreReplacedOrWithheld(t *testing.T) {
	t.Parallel()
	g, alice := serveOwnRule(t, `"rate_limit": "2/hour"`)
	lacks(t, alice.call("run", `{"code": "echo hunter2"}`).allowed("echo [masked]").body, "hunter2")
	lacks(t, alice.call("run", `{"code": "echo PRIVATE KEY"}`).denied("result_withheld", "the result holds a key").body, "PRIVATE")
	alice.call("run", `{"code": "ls"}`).denied("rate_limited") // the withheld call ran, so it counts
	g.forwarded(2)
}

func TestRedactedValuesCannotBlankABuiltInReason(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{policy: `{"version": "1", "default": "deny", "redact": ["args.secrets"]}`})
	g.as("alice").call("run", `{"secrets":["allowed"]}`).denied("tool_denied")
	contains(t, g.run("audit", "export").exits(0).stdout, "run is not allowed by the policy")
}

func TestARedactedValueThatAPluginPrintsIsNotLogged(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{tables: ownRuleTable(t), policy: `{"version": "1", "default": "allow", "redact": ["args.key"], "all_tools": {"plugins": [{"use": "mine"}]}}`})
	for _, key := range []string{"hunter2", strings.Repeat("hunter2", 1000)} { // the output is cut short
		g.as("alice").call("run", `{"code": "panic `+key+`", "key": "`+key+`"}`).denied("plugin_failed")
	}
	for _, log := range []string{g.log(), g.run("audit", "export").exits(0).stdout} {
		contains(t, log, "on request [redacted]")
		lacks(t, log, "hunter2")
	}
}

func TestARedactedValueThatAPluginQuotesIsNotLogged(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{policy: `{"version": "1", "default": "deny", "redact": ["args.packages", "args.more"], "tools": {"run": {
		"plugins": [{"use": "package-allowlist", "config": {"arguments": {"packages": "pip"}, "allow": {}}}]}}}`})
	g.as("alice").call("run", `{"packages":["hunter2"],"more":["[red","ted]"]}`).denied("plugin_denied", "hunter2")
	contains(t, g.run("audit", "export").exits(0).stdout, `package \"[redacted]\" is not`)
}
