package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// serveExample serves the checked-in gateway.toml, changing only its ports.
func serveExample(t *testing.T) *gateway {
	g := prepare(t, setup{files: files{"gateway.toml": strings.Replace(readFile(t, repository, "gateway.toml"), ":8444", ":0", 1)}})
	g.listenOn("127.0.0.1:0")
	g.start()
	return g
}

func TestExampleBannerHasCallsToPaste(t *testing.T) {
	t.Parallel()
	shell, g := need(t, "sh"), serveExample(t)
	var calls [][]string
	eventually(t, "the banner has three calls", func() bool {
		calls = regexp.MustCompile(`(?m)toolgate (call .*)$`).FindAllStringSubmatch(g.log(), -1)
		return len(calls) == 3
	})
	contains(t, g.log(), g.url, "ca.pem", "alice.token")
	lacks(t, g.log(), strings.TrimSpace(g.read("data/alice.token")))

	paste := func(i int) output { return g.runProgram(shell, "-c", `"$0" `+calls[i][1], built(t, binary)) }
	paste(0).exits(0, "session created")
	paste(1).exits(0, "nothing was installed")
	paste(2).exits(1, "Policy violation")
}

func TestExampleWritesOnlyWhereGitIgnores(t *testing.T) {
	t.Parallel()
	g := serveExample(t)
	g.run("call", "sandbox_session", `{"action": "list"}`).exits(0)
	g.stop()
	contains(t, readFile(t, repository, ".gitignore"), "/data/\n")
	entries, err := os.ReadDir(g.dir)
	must(t, err)
	for _, entry := range entries {
		if name := entry.Name(); name != "data" && name != "policy.json" { // the latter is prepare's
			_, err := os.Stat(filepath.Join(repository, name))
			must(t, err)
		}
	}
	token, err := os.Stat(g.path("data/alice.token"))
	must(t, err)
	equal(t, "the token's mode", token.Mode().Perm(), 0o600)
}

func TestExampleEnforcesItsPolicy(t *testing.T) {
	t.Parallel()
	g := serveExample(t)
	alice, bob := g.as("alice").session(), g.as("bob").session()
	const create = `{"action": "create", "name": "demo", "language": "python"}`
	install := func(c client, name string) answer {
		return c.call("sandbox_install", `{"session": "demo", "packages": ["`+name+`"]}`)
	}
	alice.call("sandbox_session", create).allowed()
	install(alice, "reqeusts").denied("plugin_denied", "reqeusts")
	for range 10 {
		install(alice, "numpy").allowed("nothing was installed")
	}
	wait := install(alice, "pandas").denied("rate_limited", "10 calls per minute", "Retry in").decision.RetryAfter
	if wait < 1 || wait > 62 {
		t.Errorf("retry_after_s is %v, want about a minute at most", wait)
	}
	bob.call("sandbox_session", create).allowed()
	install(bob, "numpy").allowed()
	equal(t, "rule", alice.call("sandbox_inspect", `{"target": "all"}`).denied("tool_denied").decision.Rule, "/default")
	alice.call("sandbox_execute", `{"session": "demo", "language": "python", "code": "print(1)"}`).allowed("nothing was run")
	alice.call("sandbox_file_ops", `{"session": "demo", "operation": "write", "path": "a.txt", "content": "hello"}`).allowed()
	alice.call("sandbox_file_ops", `{"session": "demo", "operation": "read", "path": "a.txt"}`).allowed("hello")
	bob.call("sandbox_file_ops", `{"session": "demo", "operation": "read", "path": "a.txt"}`).allowed("not found")

	state := alice.call("sandbox_session", `{"action": "get", "name": "demo"}`).allowed("numpy")
	lacks(t, state.text, "reqeusts", "pandas")
}
