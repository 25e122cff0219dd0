package commands_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

// These start real servers as the README does. Each download goes to a cache that is empty.

func servedByInit(t *testing.T, command ...string) *harness.Gateway {
	installTest(t)
	harness.NeedConfinement(t)
	g, _ := harness.BeforeInit(t)
	command[0] = harness.Need(t, command[0])
	g.Run(append([]string{"init", "--"}, command...)...).Exits(0)
	g.Run("test").Exits(0)
	g.Write(harness.Files{"policy.json": harness.AllowAll})
	g.ListenOn("127.0.0.1:0")
	g.Start()
	return g
}

func TestInstalledFilesystemServer(t *testing.T) {
	shared := t.TempDir()
	g := servedByInit(t, "npx", "-y", "@modelcontextprotocol/server-filesystem@2026.8.31", shared)
	g.Run("check", "--live").Exits(0)
	for _, text := range []string{"first", "second"} { // the second replaces the file
		g.As("agent").Call("write_file", fmt.Sprintf(`{"path": %q, "content": %q}`, shared+"/note.txt", text)).Allowed()
		assert.Equal(t, "the note", harness.ReadFile(t, shared, "note.txt"), text)
	}
	assert.Lacks(t, g.Log(), "refused a write")
}

func TestInstalledMemoryServerSurvivesARestore(t *testing.T) {
	g := servedByInit(t, "npx", "-y", "@modelcontextprotocol/server-memory@2026.8.31")
	g.As("agent").Call("read_graph", `{}`).Allowed()
	var empty, used struct{ Files int }
	g.Run("backup", "--json", "empty.tar.gz").Decode(&empty)
	g.As("agent").Call("create_entities", `{"entities": [{"name": "Ada", "entityType": "person", "observations": []}]}`).Allowed()
	g.Stop()
	g.Start()
	g.As("agent").Call("read_graph", `{}`).Allowed("Ada")
	g.Run("backup", "--json", "used.tar.gz").Decode(&used)
	assert.Equal(t, "the first backup has no package", empty.Files < 30, true)
	assert.Lacks(t, g.Log(), "refused a write")
	g.Stop()
	assert.Must(t, os.RemoveAll(g.Path("data")))
	g.Run("restore", "used.tar.gz").Exits(0)
	g.Start()
	g.Run("unfreeze", "--restored")
	g.As("agent").Call("read_graph", `{}`).Allowed("Ada")
}

func TestInstalledGitServer(t *testing.T) {
	work := t.TempDir()
	g := servedByInit(t, harness.Repository+"/testdata/peers/.installed/uv/bin/uvx", "mcp-server-git@2026.10.19", "--repository", gitRepository(t, work))
	assert.Must(t, os.WriteFile(filepath.Join(work, "note.txt"), nil, 0o644))
	g.As("agent").Call("git_add", fmt.Sprintf(`{"repo_path": %q, "files": ["note.txt"]}`, work)).Allowed()
	g.As("agent").Call("git_commit", fmt.Sprintf(`{"repo_path": %q, "message": "Add a note"}`, work)).Allowed()
	assert.Equal(t, "the commit", strings.TrimSpace(installStep(t, nil, "git", "-C", work, "log", "--format=%s")), "Add a note")
	assert.Lacks(t, g.Log(), "refused a write")
}

func gitRepository(t *testing.T, dir string) string {
	installStep(t, nil, "git", "init", "--quiet", dir)
	return dir
}

func TestInstalledCodeRunner(t *testing.T) {
	g := servedByInit(t, "npx", "-y", "mcp-server-code-runner@0.1.8")
	g.As("agent").Call("run-code", `{"languageId": "javascript", "code": "console.log(6 * 7)"}`).Allowed("42")
}
