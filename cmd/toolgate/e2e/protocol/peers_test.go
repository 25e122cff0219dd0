package protocol_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func TestFilesystemServerWithTheTypeScriptClient(t *testing.T) {
	t.Parallel()
	node, server := harness.Need(t, "node"), harness.Need(t, harness.NodePeers+"/node_modules/.bin/mcp-server-filesystem")
	script, err := filepath.Abs(harness.NodePeers + "/client.js")
	assert.Must(t, err)
	folder, err := filepath.EvalSymlinks(t.TempDir())
	assert.Must(t, err)
	g := harness.Serve(t, harness.Setup{
		Server: fmt.Sprintf("command = [%q, %q, %q]", node, server, folder) + harness.IfConfined(""),
		Policy: fmt.Sprintf(`{"version": "1", "default": "deny", "hide": ["move_file"], "tools": {
			"read_text_file": {"rate_limit": "1/hour"},
			"write_file": {"require": [{"conditions": [{"path": "args.path", "op": "regex", "value": %q}], "on_deny": "Only text files."}]}}}`,
			"^"+regexp.QuoteMeta(folder)+`/\w+\.txt$`),
	})
	g.Env = []string{"NODE_EXTRA_CA_CERTS=" + g.Path("data/ca.pem"), "TOOLGATE_TOKEN=" + g.Read("data/alice.token")}
	call := func(tool, name string) string {
		return fmt.Sprintf(`{"name": %q, "arguments": {"path": %q, "content": "hello"}}`, tool, filepath.Join(folder, name))
	}
	var seen struct {
		Tools   []string
		Results []struct{ Code, Text string }
	}
	g.RunProgram(node, script, g.URL+"/mcp", call("write_file", "note.txt"), call("read_text_file", "note.txt"),
		call("read_text_file", "note.txt"), call("write_file", "run.sh"), call("create_directory", "new")).Decode(&seen)

	assert.Contains(t, fmt.Sprint(seen.Tools), "read_text_file", "write_file")
	assert.Lacks(t, fmt.Sprint(seen.Tools), "move_file")
	for i, want := range []struct{ code, text string }{
		{"", "note.txt"}, {"", "hello"}, {"rate_limited", "Retry in"}, {"argument_denied", "Only text files."}, {"tool_denied", "create_directory"},
	} {
		assert.Equal(t, fmt.Sprint("the code of call ", i), seen.Results[i].Code, want.code)
		assert.Contains(t, seen.Results[i].Text, want.text)
	}
	entries, err := os.ReadDir(folder)
	assert.Must(t, err)
	assert.Equal(t, "files in the folder", len(entries), 1)
	assert.Equal(t, "the note", harness.ReadFile(t, folder, "note.txt"), "hello")
}
