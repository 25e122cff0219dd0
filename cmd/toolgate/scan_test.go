package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
)

// scanTarget is a folder whose upstream lists tools, and scan's arguments for it as a command.
func scanTarget(t *testing.T, tools string) (*gateway, upstream, []string) {
	u := upstream{dir: t.TempDir()}
	u.answerWith(t, "tools/list", tools)
	return prepare(t, setup{server: u.overStdio(t)}), u, u.commandFlags(t)
}

func scanListing(t *testing.T, names ...string) string {
	var tools []any
	for _, name := range names {
		tools = append(tools, map[string]any{"name": name, "description": "\n*/ \"}, \x1b[2J", "inputSchema": map[string]any{"type": "object"}})
	}
	text, err := json.Marshal(map[string]any{"tools": tools})
	must(t, err)
	return string(text)
}

func TestScanWritesAPolicyThatServes(t *testing.T) {
	g, _, command := scanTarget(t, scanListing(t, "get_note", "run_job", "delete_note", "pay_bill"))
	must(t, os.Remove(g.path("policy.json")))
	scan := append([]string{"scan", "-c", "absent.toml", "-o", "policy.json"}, command...)
	contains(t, g.run(scan...).exits(0).stdout, "CATEGORY", "Destructive  critical  hide", "Tools: 4.")

	edited := "// Mine.\n" + g.read("policy.json")
	g.write(files{"policy.json": edited})
	contains(t, g.run(scan...).exits(1).stderr, "already exists")
	equal(t, "policy", g.read("policy.json"), edited)

	g.start()
	alice := g.as("alice")
	alice.call("get_note", `{}`).allowed()
	for _, tool := range []string{"delete_note", "pay_bill", "added_later"} {
		alice.call(tool, `{}`).denied("tool_denied")
	}
	for range 10 {
		alice.call("run_job", `{}`).allowed()
	}
	alice.call("run_job", `{}`).denied("rate_limited")
}

func TestScanKeepsOddNamesAsText(t *testing.T) {
	names := []string{"get_x\n\"evil\": {},", `get_y": {}, "evil`, "delete *", "*", " get", "get\x1b[2J", "get\u2028x", `run\`, "run */ //", "Run", "run", "run_" + strings.Repeat("x", 300)}
	g, _, _ := scanTarget(t, scanListing(t, names...))
	out := g.run("scan", "--upstream", "sandbox", "-o", "scanned.json").exits(0)
	lacks(t, out.stdout+g.read("scanned.json"), "\x1b", "\u2028")
	g.run("check", "scanned.json").exits(0)
	g.write(files{"policy.json": g.read("scanned.json")})
	g.start()
	g.as("alice").call("evil", `{}`).denied("tool_denied")
	g.as("alice").call("run", `{}`).allowed()
}

func TestScanOfAKnownServerByURL(t *testing.T) {
	var catalogue json.RawMessage
	must(t, json.Unmarshal([]byte(readFile(t, "../../testdata/catalogues/mcp4modal_sandbox.json")), &catalogue))
	compact, err := json.Marshal(catalogue)
	must(t, err)
	g, u, _ := scanTarget(t, string(compact))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Path") != "is "+os.Getenv("PATH") {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		u.ServeHTTP(w, r)
	}))
	defer server.Close()
	scan := []string{"scan", "--url", server.URL, "--header", "X-Path: is ${PATH}"}
	g.run(scan[:3]...).exits(1)
	contains(t, g.run(scan...).exits(0).stdout, "known server", "builtin:modal-sandbox")
	var report struct {
		Preset string
		Tools  []struct{ Tool, Category string }
	}
	g.run(append(scan, "--json")...).exits(0).decode(&report)
	equal(t, "preset", report.Preset, "modal-sandbox")
	equal(t, "first tool", report.Tools[0].Tool+" "+report.Tools[0].Category, "launch_sandbox Execute")
}

func TestScanExplainsWrongUsage(t *testing.T) {
	g := prepare(t, setup{})
	for args, want := range map[string]string{
		"":                          "name a server",
		"node server.js":            "put -- before",
		"--upstream sandbox -- x":   "one way only",
		"--header A:b -- x":         "--header goes with --url",
		"--env hunter2 -- x":        "NAME=value",
		"--env A=1 --env A=2 -- x":  "twice",
		"--env A=${hunter2 -- x":    "--env A has a malformed",
		"--url ftp://127.0.0.1/mcp": "--url",
	} {
		out := g.run(strings.Fields("scan " + args)...).exits(2)
		contains(t, out.stderr, want)
		lacks(t, out.stderr, "hunter2", "gateway.toml")
	}
	contains(t, g.run("scan", "--env", "A=${SCAN_UNSET}", "--", "x").exits(1).stderr, "--env A uses ${SCAN_UNSET}, which is not set")
}
