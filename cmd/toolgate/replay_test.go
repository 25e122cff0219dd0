package main

import (
	"strings"
	"testing"
)

const (
	captureArguments = "[audit]\narguments = true"
	smallRunsOnly    = `"run": {"require": [{"conditions": [{"path": "args.n", "op": "lt", "value": 5, "default": 0}]}]}`
)

func TestReplayJudgesCapturedValuesButNotRedactedOnes(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{
		policy: `{"version": "1", "default": "allow", "redact": ["args.key"]}`, tables: captureArguments,
		files: files{"new.json": denyExcept(smallRunsOnly + `,
			"login": {"deny_if": [{"conditions": [{"path": "args.key", "op": "contains", "value": "redacted"}]}]}`)},
	})
	alice := g.as("alice")
	alice.call("run", `{"n": 1}`).allowed()
	alice.call("run", `{"n": 9}`).allowed()
	alice.call("run", `{"n": 9, "pad": "`+strings.Repeat("x", 70_000)+`"}`).allowed()
	alice.call("login", `{"key": "correct horse"}`).allowed()
	g.run("audit", "replay", "--policy", "new.json").exits(0, "argument_denied", "/tools/run/require/0",
		"4 (1 changed, 1 unchanged, 2 undecided)", "values were redacted", "too large")
	g.run("audit", "replay", "--policy", "policy.json", "--json").exits(0, `"unchanged": 4`, `"changes": []`)
	g.stop()
	lacks(t, g.stored(), "correct horse")
}

func TestReplayWithoutValuesJudgesWhatNeedsNone(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{policy: denyExcept(`"run": {}, "old": {}`), files: files{
		"new.json":    denyExcept(smallRunsOnly + `, "fresh": {"validate_arguments": true}`),
		"limits.json": `{"version": "1", "default": "allow", "all_tools": {"limits": [{"counter": "all", "window": "hour", "max": 2}]}}`,
	}})
	alice := g.as("alice")
	alice.call("run", `{"n": 9}`).allowed()
	alice.call("run", `{"m": 9}`).allowed()
	alice.call("old", `{}`).allowed()
	alice.call("fresh", `{}`).denied("tool_denied")
	g.run("audit", "replay", "--policy", "new.json").exits(0, "4 (2 changed, 1 unchanged, 1 undecided)",
		"/default", "unknown", "/tools/run/require/0", "values were not captured", "no schemas")
	g.run("audit", "replay", "--policy", "limits.json", "--tool", "old").exits(0, "1 (1 changed", "rate_limited")
	g.run("audit", "replay", "--policy", "builtin:multilang-sandbox").exits(0, "4 (3 changed, 1 unchanged")
	g.run("audit", "replay").exits(2, "--policy")
}
