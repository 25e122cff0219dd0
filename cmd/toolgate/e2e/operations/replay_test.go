package operations_test

import (
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

const (
	captureArguments = "[audit]\narguments = true"
	smallRunsOnly    = `"run": {"require": [{"conditions": [{"path": "args.n", "op": "lt", "value": 5, "default": 0}]}]}`
)

func TestReplayJudgesCapturedValuesButNotRedactedOnes(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{
		Policy: `{"version": "1", "default": "allow", "redact": ["args.key"]}`, Tables: captureArguments,
		Files: harness.Files{"new.json": harness.DenyExcept(smallRunsOnly + `,
			"login": {"deny_if": [{"conditions": [{"path": "args.key", "op": "contains", "value": "redacted"}]}]}`)},
	})
	alice := g.As("alice")
	alice.Call("run", `{"n": 1}`).Allowed()
	alice.Call("run", `{"n": 9}`).Allowed()
	alice.Call("run", `{"n": 9, "pad": "`+strings.Repeat("x", 70_000)+`"}`).Allowed()
	alice.Call("login", `{"key": "correct horse"}`).Allowed()
	g.Run("audit", "replay", "--policy", "new.json").Exits(0, "argument_denied", "/tools/run/require/0",
		"4 (1 changed, 1 unchanged, 2 undecided)", "values were redacted", "too large")
	g.Run("audit", "replay", "--policy", "policy.json", "--json").Exits(0, `"unchanged": 4`, `"changes": []`)
	g.Stop()
	assert.Lacks(t, g.Stored(), "correct horse")
}

func TestReplayWithoutValuesJudgesWhatNeedsNone(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Policy: harness.DenyExcept(`"run": {}, "old": {}`), Files: harness.Files{
		"new.json":    harness.DenyExcept(smallRunsOnly + `, "fresh": {"validate_arguments": true}`),
		"limits.json": `{"version": "1", "default": "allow", "all_tools": {"limits": [{"counter": "all", "window": "hour", "max": 2}]}}`,
	}})
	alice := g.As("alice")
	alice.Call("run", `{"n": 9}`).Allowed()
	alice.Call("run", `{"m": 9}`).Allowed()
	alice.Call("old", `{}`).Allowed()
	alice.Call("fresh", `{}`).Denied("tool_denied")
	g.Run("audit", "replay", "--policy", "new.json").Exits(0, "4 (2 changed, 1 unchanged, 1 undecided)",
		"/default", "unknown", "/tools/run/require/0", "values were not captured", "no schemas")
	g.Run("audit", "replay", "--policy", "limits.json", "--tool", "old").Exits(0, "1 (1 changed", "rate_limited")
	g.Run("audit", "replay", "--policy", "builtin:multilang-sandbox").Exits(0, "4 (3 changed, 1 unchanged")
	g.Run("audit", "replay").Exits(2, "--policy")
}
