package main

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
)

// offeredTools is the names in tools/list, sorted.
func offeredTools(c client) string {
	c.t.Helper()
	var list struct{ Tools []struct{ Name string } }
	must(c.t, json.Unmarshal(c.request("tools/list", "{}").allowed().Result, &list))
	var names []string
	for _, tool := range list.Tools {
		names = append(names, tool.Name)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func TestPresetPrintsAPolicyToEdit(t *testing.T) {
	t.Parallel()
	g := prepare(t, setup{})
	var names []string
	g.run("preset", "--json").decode(&names)
	equal(t, "presets", len(names), len(standIns))
	equal(t, "the list", g.run("preset").exits(0).stdout, strings.Join(names, "\n")+"\n")
	for _, name := range names {
		text := g.run("preset", name).exits(0).stdout
		equal(t, name, text, readFile(t, repository, "policies", name+".json"))
		g.write(files{"copy.json": text})
		g.run("check", "copy.json").exits(0)

		var plain struct{ Default string }
		g.run("preset", "builtin:"+name, "--json").decode(&plain)
		equal(t, "default", plain.Default, "deny")
	}
	g.run("preset", "modal").exits(1, "no preset", "modal-sandbox")
	g.run("preset", "a", "b").exits(2)
}

func TestPresetAsAGrantsPolicy(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{server: `builtin = "practice"`})
	g.run("grant", "create", "ci", "--upstream", "sandbox", "--policy", "builtin:multilang").exits(1, "no preset", "multilang-sandbox")
	var made struct{ Token string }
	g.run("grant", "create", "ci", "--upstream", "sandbox", "--policy", "builtin:multilang-sandbox", "--json").decode(&made)
	ci := g.withToken(made.Token)
	eventually(t, "the grant works", func() bool { return ci.request("ping", "{}").status != 401 })
	equal(t, "tools", offeredTools(ci.session()), "sandbox_execute sandbox_file_ops sandbox_install sandbox_session")
	contains(t, offeredTools(g.as("alice").session()), "sandbox_inspect")
}

func TestPresetInterpreterCarriesATaskAndKeepsGrantsApart(t *testing.T) {
	t.Parallel()
	_, alice, bob := servePreset(t, "docker-interpreter", "grant")
	equal(t, "tools", offeredTools(alice), "execute_code initialize_sandbox stop_sandbox")
	alice.call("initialize_sandbox", `{"image": "example.com/miner"}`).denied("plugin_denied", "example.com/miner")
	alice.call("initialize_sandbox", `{}`).allowed("container_id")
	alice.call("execute_code", `{"code": "import os\nos.system('pip install numpy pandas')"}`).allowed("ran in")
	alice.call("execute_code", `{"language": "python"}`).denied("argument_denied", "code")

	bob.call("execute_code", `{"code": "print(1)"}`).allowed("not initialized")
	bob.call("initialize_sandbox", `{"image": "python:3.13-alpine"}`).allowed("container_id")
	bob.call("stop_sandbox", `{}`).allowed("stopped")

	alice.call("execute_code", `{"code": "print(open('out.csv').read())"}`).allowed("ran in")
	alice.call("stop_sandbox", `{}`).allowed("stopped")
	for range 9 {
		alice.call("stop_sandbox", `{}`).allowed()
	}
	alice.call("stop_sandbox", `{}`).denied("rate_limited", "10 calls per minute")
}

func TestPresetInterpreterRefusesASharedProcess(t *testing.T) {
	t.Parallel()
	g := preparePreset(t, "docker-interpreter", "shared")
	g.run("check").exits(1, "isolation", "shared")
	g.run("serve").exits(1, "isolation", "shared")
}
