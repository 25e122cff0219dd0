package commands_test

import (
	"os"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func entriesIn(g *harness.Gateway) int {
	entries, err := os.ReadDir(g.Dir)
	assert.Must(g.T, err)
	return len(entries)
}

func TestInitLeavesAFolderThatServes(t *testing.T) {
	t.Parallel()
	g, server := harness.BeforeInit(t)
	g.Env = []string{"MY_SECRET=hunter2"}
	g.Upstream.AnswerWith(t, "tools/list", `{"tools": [{"name": "list_notes", "inputSchema": {"type": "object"}}]}`)
	harness.InitWith(g, server, "--env", "API_TOKEN=${MY_SECRET}", "--env", "ODD=a\"\n[b]").Exits(0, "toolgate serve")
	assert.Lacks(t, g.Read("gateway.toml"), "hunter2")
	assert.Contains(t, g.Read(".gitignore"), "/data/")
	assert.Equal(t, "warnings", g.Run("check", "--live").Exits(0).Stderr, "")
	g.Run("test").Exits(0)

	assert.Must(t, os.Mkdir(g.Path("data"), 0o700)) // for the harness's log
	g.ListenOn("127.0.0.1:0")
	g.Start()
	g.Run("call", "list_notes", `{"getenv": "API_TOKEN"}`).Exits(0, "hunter2")
	g.Run("call", "list_notes", `{"getenv": "ODD"}`).Exits(0, "a\"\n[b]")
	g.Run("call", "unlisted").Exits(1, "Policy violation")
}

func TestInitByURLInAnotherFolder(t *testing.T) {
	t.Parallel()
	g, _ := harness.BeforeInit(t)
	g.Env = []string{"MY_SECRET=hunter2"}
	url := strings.Trim(strings.TrimPrefix(g.Upstream.OverHTTP(t), "url = "), `"`)
	g.Write(harness.Files{"sub/.gitignore": "mine"})
	g.Run("init", "-c", "sub/g.toml", "--url", url, "--header", "Authorization: Bearer ${MY_SECRET}").Exits(0, "left as it is", "serve -c sub/g.toml")
	assert.Equal(t, ".gitignore", g.Read("sub/.gitignore"), "mine")
	g.Run("check", "--live", "-c", "sub/g.toml").Exits(0)
	g.Run("test", "-c", "sub/g.toml").Exits(0)
	for _, m := range g.Upstream.Messages() {
		assert.Equal(t, "the header", m.Header.Get("Authorization"), "Bearer hunter2")
	}
}

func TestInitUsesThePresetUnlessDeclined(t *testing.T) {
	t.Parallel()
	for preset, catalogue := range map[string]string{
		"docker-interpreter": "mcp-docker-code-interpreter", "modal-sandbox": "mcp4modal_sandbox", "multilang-sandbox": "mcp-multilang-sandbox",
	} {
		t.Run(preset, func(t *testing.T) {
			t.Parallel()
			g, server := harness.BeforeInit(t)
			g.Upstream.AnswerWith(t, "tools/list", strings.ReplaceAll(harness.ReadFile(t, harness.Repository, "testdata/catalogues", catalogue+".json"), "\n", ""))
			harness.InitWith(g, server).Exits(0, "preset "+preset)
			assert.Equal(t, "the policy", g.Read("policy.json"), g.Run("preset", preset).Stdout)
			g.Run("test").Exits(0)

			harness.InitWith(g, server, "-c", "a/b/gateway.toml", "--no-preset").Exits(0, "rating")
			assert.Lacks(t, g.Read("a/b/policy.json"), `"handles"`)
			assert.Contains(t, g.Read("a/b/gateway.toml"), "\ndir = ")
			g.Run("test", "a/b").Exits(0)
		})
	}
}

func TestInitWritesNothingWhenItFails(t *testing.T) {
	t.Parallel()
	g, server := harness.BeforeInit(t)
	g.Run("init").Exits(2, "--url")
	g.Run("init", "-c", "new/gateway.toml", "--", "false").Exits(1)
	assert.Lacks(t, harness.InitWith(g, server, "--env", "API_TOKEN=hunter2").Exits(2, "${VAR}").Stderr, "hunter2")
	harness.InitWith(g, server, "-c", "new/"+strings.Repeat("n", 300)).Exits(1, "too long")
	assert.Equal(t, "files", entriesIn(g), 0)

	g.Write(harness.Files{"policy.json": "mine"})
	harness.InitWith(g, server).Exits(1, "overwrites nothing", "policy.json")
	assert.Equal(t, "files", entriesIn(g), 1)
	assert.Equal(t, "the policy", g.Read("policy.json"), "mine")
}
