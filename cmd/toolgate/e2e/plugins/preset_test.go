package plugins_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

// offeredTools is the names in tools/list, sorted.
func offeredTools(c harness.Client) string {
	c.T.Helper()
	var list struct{ Tools []struct{ Name string } }
	assert.Must(c.T, json.Unmarshal(c.Request("tools/list", "{}").Allowed().Result, &list))
	var names []string
	for _, tool := range list.Tools {
		names = append(names, tool.Name)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func TestPresetPrintsAPolicyToEdit(t *testing.T) {
	t.Parallel()
	g := harness.Prepare(t, harness.Setup{})
	var names []string
	g.Run("preset", "--json").Decode(&names)
	assert.Equal(t, "presets", len(names), len(standIns))
	assert.Equal(t, "the list", g.Run("preset").Exits(0).Stdout, strings.Join(names, "\n")+"\n")
	for _, name := range names {
		text := g.Run("preset", name).Exits(0).Stdout
		assert.Equal(t, name, text, harness.ReadFile(t, harness.Repository, "policies", name+".json"))
		g.Write(harness.Files{"copy.json": text})
		g.Run("check", "copy.json").Exits(0)

		var plain struct{ Default string }
		g.Run("preset", "builtin:"+name, "--json").Decode(&plain)
		assert.Equal(t, "default", plain.Default, "deny")
	}
	g.Run("preset", "modal").Exits(1, "no preset", "modal-sandbox")
	g.Run("preset", "a", "b").Exits(2)
}

func TestPresetAsAGrantsPolicy(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Server: `builtin = "practice"`})
	g.Run("grant", "create", "ci", "--upstream", "sandbox", "--policy", "builtin:multilang").Exits(1, "no preset", "multilang-sandbox")
	var made struct{ Token string }
	g.Run("grant", "create", "ci", "--upstream", "sandbox", "--policy", "builtin:multilang-sandbox", "--json").Decode(&made)
	ci := g.WithToken(made.Token)
	harness.Eventually(t, "the grant works", func() bool { return ci.Request("ping", "{}").Status != 401 })
	assert.Equal(t, "tools", offeredTools(ci.Session()), "sandbox_execute sandbox_file_ops sandbox_install sandbox_session")
	assert.Contains(t, offeredTools(g.As("alice").Session()), "sandbox_inspect")
}

func TestPresetInterpreterCarriesATaskAndKeepsGrantsApart(t *testing.T) {
	t.Parallel()
	_, alice, bob := servePreset(t, "docker-interpreter", "grant")
	assert.Equal(t, "tools", offeredTools(alice), "execute_code initialize_sandbox stop_sandbox")
	alice.Call("initialize_sandbox", `{"image": "example.com/miner"}`).Denied("plugin_denied", "example.com/miner")
	alice.Call("initialize_sandbox", `{}`).Allowed("container_id")
	alice.Call("execute_code", `{"code": "import os\nos.system('pip install numpy pandas')"}`).Allowed("ran in")
	alice.Call("execute_code", `{"language": "python"}`).Denied("argument_denied", "code")

	bob.Call("execute_code", `{"code": "print(1)"}`).Allowed("not initialized")
	bob.Call("initialize_sandbox", `{"image": "python:3.13-alpine"}`).Allowed("container_id")
	bob.Call("stop_sandbox", `{}`).Allowed("stopped")

	alice.Call("execute_code", `{"code": "print(open('out.csv').read())"}`).Allowed("ran in")
	alice.Call("stop_sandbox", `{}`).Allowed("stopped")
	for range 9 {
		alice.Call("stop_sandbox", `{}`).Allowed()
	}
	alice.Call("stop_sandbox", `{}`).Denied("rate_limited", "10 calls per minute")
}

func TestPresetInterpreterRefusesASharedProcess(t *testing.T) {
	t.Parallel()
	g := preparePreset(t, "docker-interpreter", "shared")
	g.Run("check").Exits(1, "isolation", "shared")
	g.Run("serve").Exits(1, "isolation", "shared")
}
