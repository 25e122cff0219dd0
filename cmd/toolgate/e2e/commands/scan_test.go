package commands_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

// scanTarget is a folder whose upstream lists tools, and scan's arguments for it as a command.
func scanTarget(t *testing.T, tools string) (*harness.Gateway, harness.Upstream, []string) {
	u := harness.Upstream{Dir: t.TempDir()}
	u.AnswerWith(t, "tools/list", tools)
	return harness.Prepare(t, harness.Setup{Server: u.OverStdio(t)}), u, u.CommandFlags(t)
}

func scanListing(t *testing.T, names ...string) string {
	var tools []any
	for _, name := range names {
		tools = append(tools, map[string]any{"name": name, "description": "\n*/ \"}, \x1b[2J", "inputSchema": map[string]any{"type": "object"}})
	}
	text, err := json.Marshal(map[string]any{"tools": tools})
	assert.Must(t, err)
	return string(text)
}

func TestScanWritesAPolicyThatServes(t *testing.T) {
	g, _, command := scanTarget(t, scanListing(t, "get_note", "run_job", "delete_note", "pay_bill"))
	assert.Must(t, os.Remove(g.Path("policy.json")))
	scan := append([]string{"scan", "-c", "absent.toml", "-o", "policy.json"}, command...)
	assert.Contains(t, g.Run(scan...).Exits(0).Stdout, "CATEGORY", "Destructive  critical  hide", "Tools: 4.")

	edited := "// Mine.\n" + g.Read("policy.json")
	g.Write(harness.Files{"policy.json": edited})
	assert.Contains(t, g.Run(scan...).Exits(1).Stderr, "already exists")
	assert.Equal(t, "policy", g.Read("policy.json"), edited)

	g.Start()
	alice := g.As("alice")
	alice.Call("get_note", `{}`).Allowed()
	for _, tool := range []string{"delete_note", "pay_bill", "added_later"} {
		alice.Call(tool, `{}`).Denied("tool_denied")
	}
	for range 10 {
		alice.Call("run_job", `{}`).Allowed()
	}
	alice.Call("run_job", `{}`).Denied("rate_limited")
}

func TestScanKeepsOddNamesAsText(t *testing.T) {
	names := []string{"get_x\n\"evil\": {},", `get_y": {}, "evil`, "delete *", "*", " get", "get\x1b[2J", "get\u2028x", `run\`, "run */ //", "Run", "run", "run_" + strings.Repeat("x", 300)}
	g, _, _ := scanTarget(t, scanListing(t, names...))
	out := g.Run("scan", "--upstream", "sandbox", "-o", "scanned.json").Exits(0)
	assert.Lacks(t, out.Stdout+g.Read("scanned.json"), "\x1b", "\u2028")
	g.Run("check", "scanned.json").Exits(0)
	g.Write(harness.Files{"policy.json": g.Read("scanned.json")})
	g.Start()
	g.As("alice").Call("evil", `{}`).Denied("tool_denied")
	g.As("alice").Call("run", `{}`).Allowed()
}

func TestScanOfAKnownServerByURL(t *testing.T) {
	var catalogue json.RawMessage
	assert.Must(t, json.Unmarshal([]byte(harness.ReadFile(t, harness.Repository, "testdata/catalogues/mcp4modal_sandbox.json")), &catalogue))
	compact, err := json.Marshal(catalogue)
	assert.Must(t, err)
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
	g.Run(scan[:3]...).Exits(1)
	assert.Contains(t, g.Run(scan...).Exits(0).Stdout, "known server", "builtin:modal-sandbox")
	var report struct {
		Preset string
		Tools  []struct{ Tool, Category string }
	}
	g.Run(append(scan, "--json")...).Exits(0).Decode(&report)
	assert.Equal(t, "preset", report.Preset, "modal-sandbox")
	assert.Equal(t, "first tool", report.Tools[0].Tool+" "+report.Tools[0].Category, "launch_sandbox Execute")
}

func TestScanExplainsWrongUsage(t *testing.T) {
	g := harness.Prepare(t, harness.Setup{})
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
		out := g.Run(strings.Fields("scan " + args)...).Exits(2)
		assert.Contains(t, out.Stderr, want)
		assert.Lacks(t, out.Stderr, "hunter2", "gateway.toml")
	}
	assert.Contains(t, g.Run("scan", "--env", "A=${SCAN_UNSET}", "--", "x").Exits(1).Stderr, "--env A uses ${SCAN_UNSET}, which is not set")
}
