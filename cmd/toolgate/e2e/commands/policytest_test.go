package commands_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
	"github.com/toolgate-mcp/toolgate/policies"
)

func policyTestFile(cases string) string {
	return `{"version": "1", "policy": "policy.json", "cases": [` + cases + `]}`
}

func TestEveryPresetPassesItsTestFile(t *testing.T) {
	t.Parallel()
	folder, err := filepath.Abs(harness.Repository + "/policies")
	assert.Must(t, err)
	out := harness.Prepare(t, harness.Setup{}).Run("test", folder).Exits(0).Stdout
	for _, name := range policies.Names() {
		assert.Contains(t, harness.ReadFile(t, folder, name+".test.json"), "builtin:"+name)
		assert.Contains(t, out, name+".test.json: ")
	}
	assert.Lacks(t, out, "skipped")
}

func TestPolicyTestsShareStateAndNeedNoConfiguration(t *testing.T) {
	t.Parallel()
	g := harness.Prepare(t, harness.Setup{
		Policy: harness.DenyExcept(`"run": {"rate_limit": "2/minute", "validate_arguments": true}, "ask": {"action": "require_approval"},
			"team": {"require": [{"conditions": [{"path": "grant.labels.team", "op": "eq", "value": "ml"}]}]}`),
		Files: harness.Files{"a.test.json": "\ufeff// saved on Windows\r\n" + policyTestFile(`
			{"tool": "run", "failure": "not_sent", "repeat": 5, "expect": "allow"},
			{"tool": "run", "failure": "error", "repeat": 2, "expect": "Allow"},
			{"tool": "run", "expect": "rate_limited"},
			{"tool": "run", "grant": "bob", "expect": "allow"},
			{"tool": "run", "advance": "62s", "arguments": {"a": 1}, "expect": {"code": "allow", "arguments": {"a": 1}}},
			{"tool": "team", "labels": {"team": "ml"}, "expect": "allow"},
			{"tool": "team", "expect": "argument_denied"},
			{"tool": "ask", "expect": "approval_pending"},`)},
	})
	assert.Must(t, os.Remove(g.Path("gateway.toml")))
	g.Run("test").Exits(0, "8 passed, 0 failed", "schema checks were skipped")
}

func TestPolicyTestFailuresShowTheDifference(t *testing.T) {
	t.Parallel()
	g := harness.Prepare(t, harness.Setup{Policy: harness.DenyExcept(`"run": {"rate_limit": "2/minute"}`), Files: harness.Files{"a.test.json": policyTestFile(`
{"name": "three fit", "tool": "run", "repeat": 3, "expect": "allow"},
{"tool": "run", "grant": "bob", "data": [1], "expect": {"code": "allow", "rule": "/x", "text": "two", "data": [2], "arguments": {"b": 1}}}`)}})
	g.Run("test").Exits(1, "a.test.json:2:1: FAIL three fit (call 3)", "expected allow", "got      rate_limited", "policy.json:1:",
		"expected /x", "expected two", "expected [2]", `expected {"b":1}`, "0 passed, 2 failed")
	g.Run("test", "--json").Exits(1, `"passed": false`, `"line": 2`, `"got": "rate_limited"`)
}

func TestWrongPolicyTestFilesAreRefused(t *testing.T) {
	t.Parallel()
	g := harness.Prepare(t, harness.Setup{})
	g.Run("test").Exits(1, "no *.test.json file")
	for text, complaint := range map[string]string{
		`{"version": "2"}`:                                `version "1" only`,
		`{"version": "1"}`:                                `"cases"`,
		policyTestFile(``):                                "no cases",
		policyTestFile(`{"tool": "a"}`):                   `"expect"`,
		policyTestFile(`{"tool": "a", "expect": "alow"}`): "allow",
		policyTestFile(`{"tool": "a", "expect": "allow", "argument": {}}`):                "arguments",
		policyTestFile(`{"tool": "a", "expect": "allow", "advance": 5}`):                  "90s",
		policyTestFile(`{"tool": "a", "expect": "allow", "data": 1, "failure": "error"}`): "answers once",
	} {
		g.Write(harness.Files{"a.test.json": text})
		g.Run("test").Exits(1, "a.test.json:1:", complaint, "not run")
	}
}
