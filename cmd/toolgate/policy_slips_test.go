package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestDecomposedTextDoesNotPassADenyRule(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{policy: `{"version": "1", "default": "deny", "tools": {
		"run": {"deny_if": [{"conditions": [{"path": "args.s", "op": "eq", "value": "caf\u00e9"}]}]}}}`})
	alice := g.as("alice")
	alice.call("run", `{"s":"caf\u00e9"}`).denied("argument_denied", "forbids")
	alice.call("run", `{"s":"cafe\u0301"}`).denied("argument_denied", "send it in NFC")
	alice.call("run", `{"s":"the\u0301"}`).allowed()
	g.forwarded(1)
	contains(t, g.upstream.calls()[0].Raw, `the\u0301`)
}

func TestAGuardThatNamesNoArgumentOfItsToolDenies(t *testing.T) {
	t.Parallel()
	g := prepare(t, setup{policy: `{"version": "1", "default": "deny", "tools": {
		"run":   {"plugins": [{"use": "package-allowlist", "config": {"arguments": {"package": "pip"}, "allow": {"pip": ["numpy"]}}}]},
		"other": {"plugins": [{"use": "package-allowlist", "config": {"arguments": {"packages": "pip", "debs": "apt"}, "allow": {"pip": ["numpy"]}}}]}}}`})
	const schema = `"inputSchema":{"type":"object","properties":{"packages":{"type":"array"}}}`
	g.upstream.answerWith(t, "tools/list", `{"tools":[{"name":"run",`+schema+`},{"name":"other",`+schema+`}]}`)
	g.run("check", "--live").exits(0, `"package", so package-allowlist denies every call; the nearest is "packages"`, `"debs", so package-allowlist checks nothing`)
	g.start()
	alice := g.as("alice")
	alice.call("run", `{"packages":["evil"]}`).denied("plugin_denied", "no such argument")
	alice.call("run", `{"package":["numpy"],"packages":["evil"]}`).denied("plugin_denied", "no such argument")
	alice.call("other", `{"packages":["evil"]}`).denied("plugin_denied", "not on the allowlist")
	alice.call("other", `{}`).allowed()
	g.forwarded(1)
}

func TestCheckWarnsOfALabelThatNoGrantHas(t *testing.T) {
	t.Parallel()
	var conditions []string
	for _, label := range []string{"rol", "role", "team", "tier", "repo"} {
		conditions = append(conditions, `{"path": "grant.labels.`+label+`", "op": "eq", "value": "x"}`)
	}
	g := prepare(t, setup{
		policy: `{"version": "1", "default": "deny", "tools": {"run": {"deny_if": [{"conditions": [` + strings.Join(conditions, ",") + `]}]}}}`,
		tables: `labels = { role = "intern" }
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
		g.run(append(args, "--json")...).exits(0).decode(&problems)
		return len(problems)
	}
	g.run("check").exits(0, `no grant has the label "rol"`, `the nearest is "role"`, `no grant has the label "team"`)
	g.run("grant", "create", "carol", "--upstream", "sandbox", "--label", "team=a").exits(0)
	equal(t, "warnings", warnings("check"), 1)
	equal(t, "warnings for the file", warnings("check", "policy.json"), 1)
}

func TestScanDeniesAToolThatReturnsTheEnvironment(t *testing.T) {
	t.Parallel()
	g := prepare(t, setup{})
	g.upstream.answerWith(t, "tools/list", `{"tools":[{"name":"get-env","description":"Returns all environment variables.","inputSchema":{"type":"object"}}]}`)
	must(t, os.Remove(g.path("policy.json")))
	g.run("scan", "--upstream", "sandbox", "-o", "policy.json").exits(0, "Secrets", "high")
	g.start()
	g.as("alice").call("get-env", `{}`).denied("tool_denied", "can expose secrets")
}

func TestNoFileHoldsAPasswordFromADenial(t *testing.T) {
	t.Parallel()
	g := prepare(t, setup{policy: `{"version": "1", "default": "allow", "tools": {"other": {"validate_arguments": true}, "run": {"require": [{"conditions": [
		{"path": "args.url", "op": "regex", "value": "^https:", "default": "https:"}, {"path": "args.password", "op": "regex", "value": "^.{30}"}]}]}},
		"handles": {"box": {"create": [{"tool": "make", "ids": ["result.id"]}],
			"use": [{"tool": "enter", "id": "args.box"}, {"tool": "resume", "id": "args.session_token"}]}}}`})
	g.upstream.answerWith(t, "tools/list", `{"tools":[{"name":"other","inputSchema":{"type":"object","properties":{"map":{"additionalProperties":false}}}}]}`)
	g.start()
	alice := g.as("alice")
	for _, user := range []string{"admin", strings.Repeat("u", 44), strings.Repeat("u", 59)} { // so that each cut falls inside the password
		url := `"postgres://` + user + `:pw-example of some length@db/x"`
		alice.call("run", `{"url":`+url+`}`).denied("argument_denied", "args.url")
		alice.call("enter", `{"box":`+url+`}`).denied("not_owner")
		alice.call("other", `{"map":{`+url+`:1}}`).denied("argument_denied", "schema")
	}
	alice.call("run", `{"password":"pw-example"}`).denied("argument_denied", "args.password")
	alice.call("resume", `{"session_token":"pw-example"}`).denied("not_owner")
	equal(t, "decisions", len(g.decisions()), 11)
	g.stop()
	must(t, filepath.WalkDir(g.path("data"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && strings.Contains(readFile(t, path), "pw-ex") {
			t.Errorf("%s holds the password", path)
		}
		return err
	}))
}
