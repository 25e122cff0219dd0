package main

import (
	"os"
	"strings"
	"testing"
)

// beforeInit is an empty folder, and the arguments that make init start the recording upstream.
func beforeInit(t *testing.T) (g *gateway, server []string) {
	t.Helper()
	g = &gateway{t: t, dir: t.TempDir(), upstream: upstream{t.TempDir()}}
	t.Cleanup(g.cleanUp)
	return g, g.upstream.commandFlags(t)
}

func initWith(g *gateway, server []string, flags ...string) output {
	g.t.Helper()
	return g.run(append(append([]string{"init"}, flags...), server...)...)
}

func entriesIn(g *gateway) int {
	entries, err := os.ReadDir(g.dir)
	must(g.t, err)
	return len(entries)
}

func TestInitLeavesAFolderThatServes(t *testing.T) {
	t.Parallel()
	g, server := beforeInit(t)
	g.env = []string{"MY_SECRET=hunter2"}
	g.upstream.answerWith(t, "tools/list", `{"tools": [{"name": "list_notes", "inputSchema": {"type": "object"}}]}`)
	initWith(g, server, "--env", "API_TOKEN=${MY_SECRET}", "--env", "ODD=a\"\n[b]").exits(0, "toolgate serve")
	lacks(t, g.read("gateway.toml"), "hunter2")
	contains(t, g.read(".gitignore"), "/data/")
	equal(t, "warnings", g.run("check", "--live").exits(0).stderr, "")
	g.run("test").exits(0)

	must(t, os.Mkdir(g.path("data"), 0o700)) // for the harness's log
	g.listenOn("127.0.0.1:0")
	g.start()
	g.run("call", "list_notes", `{"getenv": "API_TOKEN"}`).exits(0, "hunter2")
	g.run("call", "list_notes", `{"getenv": "ODD"}`).exits(0, "a\"\n[b]")
	g.run("call", "unlisted").exits(1, "Policy violation")
}

func TestInitByURLInAnotherFolder(t *testing.T) {
	t.Parallel()
	g, _ := beforeInit(t)
	g.env = []string{"MY_SECRET=hunter2"}
	url := strings.Trim(strings.TrimPrefix(g.upstream.overHTTP(t), "url = "), `"`)
	g.write(files{"sub/.gitignore": "mine"})
	g.run("init", "-c", "sub/g.toml", "--url", url, "--header", "Authorization: Bearer ${MY_SECRET}").exits(0, "left as it is", "serve -c sub/g.toml")
	equal(t, ".gitignore", g.read("sub/.gitignore"), "mine")
	g.run("check", "--live", "-c", "sub/g.toml").exits(0)
	g.run("test", "-c", "sub/g.toml").exits(0)
	for _, m := range g.upstream.messages() {
		equal(t, "the header", m.Header.Get("Authorization"), "Bearer hunter2")
	}
}

func TestInitUsesThePresetUnlessDeclined(t *testing.T) {
	t.Parallel()
	for preset, catalogue := range map[string]string{
		"docker-interpreter": "mcp-docker-code-interpreter", "modal-sandbox": "mcp4modal_sandbox", "multilang-sandbox": "mcp-multilang-sandbox",
	} {
		t.Run(preset, func(t *testing.T) {
			t.Parallel()
			g, server := beforeInit(t)
			g.upstream.answerWith(t, "tools/list", strings.ReplaceAll(readFile(t, repository, "testdata/catalogues", catalogue+".json"), "\n", ""))
			initWith(g, server).exits(0, "preset "+preset)
			equal(t, "the policy", g.read("policy.json"), g.run("preset", preset).stdout)
			g.run("test").exits(0)

			initWith(g, server, "-c", "a/b/gateway.toml", "--no-preset").exits(0, "rating")
			lacks(t, g.read("a/b/policy.json"), `"handles"`)
			contains(t, g.read("a/b/gateway.toml"), "\ndir = ")
			g.run("test", "a/b").exits(0)
		})
	}
}

func TestInitWritesNothingWhenItFails(t *testing.T) {
	t.Parallel()
	g, server := beforeInit(t)
	g.run("init").exits(2, "--url")
	g.run("init", "-c", "new/gateway.toml", "--", "false").exits(1)
	lacks(t, initWith(g, server, "--env", "API_TOKEN=hunter2").exits(2, "${VAR}").stderr, "hunter2")
	initWith(g, server, "-c", "new/"+strings.Repeat("n", 300)).exits(1, "too long")
	equal(t, "files", entriesIn(g), 0)

	g.write(files{"policy.json": "mine"})
	initWith(g, server).exits(1, "overwrites nothing", "policy.json")
	equal(t, "files", entriesIn(g), 1)
	equal(t, "the policy", g.read("policy.json"), "mine")
}
