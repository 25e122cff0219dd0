package plugins_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

// serveExample serves the checked-in gateway.toml, changing only its ports.
func serveExample(t *testing.T) *harness.Gateway {
	g := harness.Prepare(t, harness.Setup{Files: harness.Files{"gateway.toml": strings.Replace(harness.ReadFile(t, harness.Repository, "gateway.toml"), ":8444", ":0", 1)}})
	g.ListenOn("127.0.0.1:0")
	g.Start()
	return g
}

func TestExampleBannerHasCallsToPaste(t *testing.T) {
	t.Parallel()
	shell, g := harness.Need(t, "sh"), serveExample(t)
	var calls [][]string
	harness.Eventually(t, "the banner has three calls", func() bool {
		calls = regexp.MustCompile(`(?m)toolgate (call .*)$`).FindAllStringSubmatch(g.Log(), -1)
		return len(calls) == 3
	})
	assert.Contains(t, g.Log(), g.URL, "ca.pem", "alice.token")
	assert.Lacks(t, g.Log(), strings.TrimSpace(g.Read("data/alice.token")))

	paste := func(i int) harness.Output {
		return g.RunProgram(shell, "-c", `"$0" `+calls[i][1], harness.Built(t, harness.Binary))
	}
	paste(0).Exits(0, "session created")
	paste(1).Exits(0, "nothing was installed")
	paste(2).Exits(1, "Policy violation")
}

func TestExampleWritesOnlyWhereGitIgnores(t *testing.T) {
	t.Parallel()
	g := serveExample(t)
	g.Run("call", "sandbox_session", `{"action": "list"}`).Exits(0)
	g.Stop()
	assert.Contains(t, harness.ReadFile(t, harness.Repository, ".gitignore"), "/data/\n")
	entries, err := os.ReadDir(g.Dir)
	assert.Must(t, err)
	for _, entry := range entries {
		if name := entry.Name(); name != "data" && name != "policy.json" { // the latter is prepare's
			_, err := os.Stat(filepath.Join(harness.Repository, name))
			assert.Must(t, err)
		}
	}
	token, err := os.Stat(g.Path("data/alice.token"))
	assert.Must(t, err)
	assert.Equal(t, "the token's mode", token.Mode().Perm(), 0o600)
}

func TestExampleEnforcesItsPolicy(t *testing.T) {
	t.Parallel()
	g := serveExample(t)
	alice, bob := g.As("alice").Session(), g.As("bob").Session()
	const create = `{"action": "create", "name": "demo", "language": "python"}`
	install := func(c harness.Client, name string) harness.Answer {
		return c.Call("sandbox_install", `{"session": "demo", "packages": ["`+name+`"]}`)
	}
	alice.Call("sandbox_session", create).Allowed()
	install(alice, "reqeusts").Denied("plugin_denied", "reqeusts")
	for range 10 {
		install(alice, "numpy").Allowed("nothing was installed")
	}
	wait := install(alice, "pandas").Denied("rate_limited", "10 calls per minute", "Retry in").Decision.RetryAfter
	if wait < 1 || wait > 62 {
		t.Errorf("retry_after_s is %v, want about a minute at most", wait)
	}
	bob.Call("sandbox_session", create).Allowed()
	install(bob, "numpy").Allowed()
	assert.Equal(t, "rule", alice.Call("sandbox_inspect", `{"target": "all"}`).Denied("tool_denied").Decision.Rule, "/default")
	alice.Call("sandbox_execute", `{"session": "demo", "language": "python", "code": "print(1)"}`).Allowed("nothing was run")
	alice.Call("sandbox_file_ops", `{"session": "demo", "operation": "write", "path": "a.txt", "content": "hello"}`).Allowed()
	alice.Call("sandbox_file_ops", `{"session": "demo", "operation": "read", "path": "a.txt"}`).Allowed("hello")
	bob.Call("sandbox_file_ops", `{"session": "demo", "operation": "read", "path": "a.txt"}`).Allowed("not found")

	state := alice.Call("sandbox_session", `{"action": "get", "name": "demo"}`).Allowed("numpy")
	assert.Lacks(t, state.Text, "reqeusts", "pandas")
}
