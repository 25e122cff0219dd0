package policy_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func TestDecomposedTextDoesNotPassADenyRule(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Policy: `{"version": "1", "default": "deny", "tools": {
		"run": {"deny_if": [{"conditions": [{"path": "args.s", "op": "eq", "value": "caf\u00e9"}]}]}}}`})
	alice := g.As("alice")
	alice.Call("run", `{"s":"caf\u00e9"}`).Denied("argument_denied", "forbids")
	alice.Call("run", `{"s":"cafe\u0301"}`).Denied("argument_denied", "send it in NFC")
	alice.Call("run", `{"s":"the\u0301"}`).Allowed()
	g.Forwarded(1)
	assert.Contains(t, g.Upstream.Calls()[0].Raw, `the\u0301`)
}

func TestAGuardThatNamesNoArgumentOfItsToolDenies(t *testing.T) {
	t.Parallel()
	g := harness.Prepare(t, harness.Setup{Policy: `{"version": "1", "default": "deny", "tools": {
		"run":   {"plugins": [{"use": "package-allowlist", "config": {"arguments": {"package": "pip"}, "allow": {"pip": ["numpy"]}}}]},
		"other": {"plugins": [{"use": "package-allowlist", "config": {"arguments": {"packages": "pip", "debs": "apt"}, "allow": {"pip": ["numpy"]}}}]}}}`})
	const schema = `"inputSchema":{"type":"object","properties":{"packages":{"type":"array"}}}`
	g.Upstream.AnswerWith(t, "tools/list", `{"tools":[{"name":"run",`+schema+`},{"name":"other",`+schema+`}]}`)
	g.Run("check", "--live").Exits(0, `"package", so package-allowlist denies every call; the nearest is "packages"`, `"debs", so package-allowlist checks nothing`)
	g.Start()
	alice := g.As("alice")
	alice.Call("run", `{"packages":["evil"]}`).Denied("plugin_denied", "no such argument")
	alice.Call("run", `{"package":["numpy"],"packages":["evil"]}`).Denied("plugin_denied", "no such argument")
	alice.Call("other", `{"packages":["evil"]}`).Denied("plugin_denied", "not on the allowlist")
	alice.Call("other", `{}`).Allowed()
	g.Forwarded(1)
}

func TestCheckWarnsOfALabelThatNoGrantHas(t *testing.T) {
	t.Parallel()
	var conditions []string
	for _, label := range []string{"rol", "role", "team", "tier", "repo"} {
		conditions = append(conditions, `{"path": "grant.labels.`+label+`", "op": "eq", "value": "x"}`)
	}
	g := harness.Prepare(t, harness.Setup{
		Policy: `{"version": "1", "default": "deny", "tools": {"run": {"deny_if": [{"conditions": [` + strings.Join(conditions, ",") + `]}]}}}`,
		Tables: `labels = { role = "intern" }
[identity.ci]
issuer = "https://127.0.0.1:1"
audience = "toolgate"
[[identity.ci.rules]]
claims = { sub = "job" }
upstream = "sandbox"
labels = { tier = "ci" }
claim_labels = { repo = "repository" }`,
	})
	warnings := func(args ...string) int {
		var problems []struct{ Message string }
		g.Run(append(args, "--json")...).Exits(0).Decode(&problems)
		return len(problems)
	}
	g.Run("check").Exits(0, `no grant has the label "rol"`, `the nearest is "role"`, `no grant has the label "team"`)
	g.Run("grant", "create", "carol", "--upstream", "sandbox", "--label", "team=a").Exits(0)
	assert.Equal(t, "warnings", warnings("check"), 1)
	assert.Equal(t, "warnings for the file", warnings("check", "policy.json"), 1)
}

func TestScanDeniesAToolThatReturnsTheEnvironment(t *testing.T) {
	t.Parallel()
	g := harness.Prepare(t, harness.Setup{})
	g.Upstream.AnswerWith(t, "tools/list", `{"tools":[{"name":"get-env","description":"Returns all environment variables.","inputSchema":{"type":"object"}}]}`)
	assert.Must(t, os.Remove(g.Path("policy.json")))
	g.Run("scan", "--upstream", "sandbox", "-o", "policy.json").Exits(0, "Secrets", "high")
	g.Start()
	g.As("alice").Call("get-env", `{}`).Denied("tool_denied", "can expose secrets")
}

func TestNoFileHoldsAPasswordFromADenial(t *testing.T) {
	t.Parallel()
	g := harness.Prepare(t, harness.Setup{Policy: `{"version": "1", "default": "allow", "tools": {"other": {"validate_arguments": true}, "run": {"require": [{"conditions": [
		{"path": "args.url", "op": "regex", "value": "^https:", "default": "https:"}, {"path": "args.password", "op": "regex", "value": "^.{30}"}]}]}},
		"handles": {"box": {"create": [{"tool": "make", "ids": ["result.id"]}],
			"use": [{"tool": "enter", "id": "args.box"}, {"tool": "resume", "id": "args.session_token"}]}}}`})
	g.Upstream.AnswerWith(t, "tools/list", `{"tools":[{"name":"other","inputSchema":{"type":"object","properties":{"map":{"additionalProperties":false}}}}]}`)
	g.Start()
	alice := g.As("alice")
	for _, user := range []string{"admin", strings.Repeat("u", 44), strings.Repeat("u", 59)} { // so that each cut falls inside the password
		url := `"postgres://` + user + `:pw-example of some length@db/x"`
		alice.Call("run", `{"url":`+url+`}`).Denied("argument_denied", "args.url")
		alice.Call("enter", `{"box":`+url+`}`).Denied("not_owner")
		alice.Call("other", `{"map":{`+url+`:1}}`).Denied("argument_denied", "schema")
	}
	alice.Call("run", `{"password":"pw-example"}`).Denied("argument_denied", "args.password")
	alice.Call("resume", `{"session_token":"pw-example"}`).Denied("not_owner")
	assert.Equal(t, "decisions", len(g.Decisions()), 11)
	g.Stop()
	assert.Must(t, filepath.WalkDir(g.Path("data"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && strings.Contains(harness.ReadFile(t, path), "pw-ex") {
			t.Errorf("%s holds the password", path)
		}
		return err
	}))
}
