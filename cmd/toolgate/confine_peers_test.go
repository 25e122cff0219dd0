package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// These start real servers as the README does. Each download goes to a cache that is empty.

func servedByInit(t *testing.T, command ...string) *gateway {
	installTest(t)
	needConfinement(t)
	g, _ := beforeInit(t)
	command[0] = need(t, command[0])
	g.run(append([]string{"init", "--"}, command...)...).exits(0)
	g.run("test").exits(0)
	g.write(files{"policy.json": allowAll})
	g.listenOn("127.0.0.1:0")
	g.start()
	return g
}

func TestInstalledFilesystemServer(t *testing.T) {
	shared := t.TempDir()
	g := servedByInit(t, "npx", "-y", "@modelcontextprotocol/server-filesystem@2026.8.31", shared)
	g.run("check", "--live").exits(0)
	for _, text := range []string{"first", "second"} { // the second replaces the file
		g.as("agent").call("write_file", fmt.Sprintf(`{"path": %q, "content": %q}`, shared+"/note.txt", text)).allowed()
		equal(t, "the note", readFile(t, shared, "note.txt"), text)
	}
	lacks(t, g.log(), "refused a write")
}

func TestInstalledMemoryServerSurvivesARestore(t *testing.T) {
	g := servedByInit(t, "npx", "-y", "@modelcontextprotocol/server-memory@2026.8.31")
	g.as("agent").call("read_graph", `{}`).allowed()
	var empty, used struct{ Files int }
	g.run("backup", "--json", "empty.tar.gz").decode(&empty)
	g.as("agent").call("create_entities", `{"entities": [{"name": "Ada", "entityType": "person", "observations": []}]}`).allowed()
	g.stop()
	g.start()
	g.as("agent").call("read_graph", `{}`).allowed("Ada")
	g.run("backup", "--json", "used.tar.gz").decode(&used)
	equal(t, "the first backup has no package", empty.Files < 30, true)
	lacks(t, g.log(), "refused a write")
	g.stop()
	must(t, os.RemoveAll(g.path("data")))
	g.run("restore", "used.tar.gz").exits(0)
	g.start()
	g.run("unfreeze", "--restored")
	g.as("agent").call("read_graph", `{}`).allowed("Ada")
}

func TestInstalledGitServer(t *testing.T) {
	work := t.TempDir()
	g := servedByInit(t, repository+"/testdata/peers/.installed/uv/bin/uvx", "mcp-server-git@2026.10.19", "--repository", gitRepository(t, work))
	must(t, os.WriteFile(filepath.Join(work, "note.txt"), nil, 0o644))
	g.as("agent").call("git_add", fmt.Sprintf(`{"repo_path": %q, "files": ["note.txt"]}`, work)).allowed()
	g.as("agent").call("git_commit", fmt.Sprintf(`{"repo_path": %q, "message": "Add a note"}`, work)).allowed()
	equal(t, "the commit", strings.TrimSpace(installStep(t, nil, "git", "-C", work, "log", "--format=%s")), "Add a note")
	lacks(t, g.log(), "refused a write")
}

func gitRepository(t *testing.T, dir string) string {
	installStep(t, nil, "git", "init", "--quiet", dir)
	return dir
}

func TestInstalledCodeRunner(t *testing.T) {
	g := servedByInit(t, "npx", "-y", "mcp-server-code-runner@0.1.8")
	g.as("agent").call("run-code", `{"languageId": "javascript", "code": "console.log(6 * 7)"}`).allowed("42")
}
