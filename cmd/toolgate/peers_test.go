package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

const nodePeers = repository + "/testdata/peers/node"

func TestFilesystemServerWithTheTypeScriptClient(t *testing.T) {
	t.Parallel()
	node, server := need(t, "node"), need(t, nodePeers+"/node_modules/.bin/mcp-server-filesystem")
	script, err := filepath.Abs(nodePeers + "/client.js")
	must(t, err)
	folder, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	g := serve(t, setup{
		server: fmt.Sprintf("command = [%q, %q, %q]", node, server, folder) + ifConfined(""),
		policy: fmt.Sprintf(`{"version": "1", "default": "deny", "hide": ["move_file"], "tools": {
			"read_text_file": {"rate_limit": "1/hour"},
			"write_file": {"require": [{"conditions": [{"path": "args.path", "op": "regex", "value": %q}], "on_deny": "Only text files."}]}}}`,
			"^"+regexp.QuoteMeta(folder)+`/\w+\.txt$`),
	})
	g.env = []string{"NODE_EXTRA_CA_CERTS=" + g.path("data/ca.pem"), "TOOLGATE_TOKEN=" + g.read("data/alice.token")}
	call := func(tool, name string) string {
		return fmt.Sprintf(`{"name": %q, "arguments": {"path": %q, "content": "hello"}}`, tool, filepath.Join(folder, name))
	}
	var seen struct {
		Tools   []string
		Results []struct{ Code, Text string }
	}
	g.runProgram(node, script, g.url+"/mcp", call("write_file", "note.txt"), call("read_text_file", "note.txt"),
		call("read_text_file", "note.txt"), call("write_file", "run.sh"), call("create_directory", "new")).decode(&seen)

	contains(t, fmt.Sprint(seen.Tools), "read_text_file", "write_file")
	lacks(t, fmt.Sprint(seen.Tools), "move_file")
	for i, want := range []struct{ code, text string }{
		{"", "note.txt"}, {"", "hello"}, {"rate_limited", "Retry in"}, {"argument_denied", "Only text files."}, {"tool_denied", "create_directory"},
	} {
		equal(t, fmt.Sprint("the code of call ", i), seen.Results[i].Code, want.code)
		contains(t, seen.Results[i].Text, want.text)
	}
	entries, err := os.ReadDir(folder)
	must(t, err)
	equal(t, "files in the folder", len(entries), 1)
	equal(t, "the note", readFile(t, folder, "note.txt"), "hello")
}
