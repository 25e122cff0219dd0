package main

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"testing"
)

// unusableStore is a [store] table for a server of the test's that is no Redis.
func unusableStore(t *testing.T, password string) string {
	server := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(server.Close)
	return fmt.Sprintf("\n[store]\nurl = 'redis://:%s@%s'\n", password, server.Listener.Addr())
}

func TestCommandsReachTheGatewayWhateverItsFilesSay(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(g *gateway){
		"a stray word":    func(g *gateway) { g.write(files{"gateway.toml": g.read("gateway.toml") + "oops\n"}) },
		"an unknown key":  func(g *gateway) { g.write(files{"gateway.toml": "oops = 1\n" + g.read("gateway.toml")}) },
		"another store":   func(g *gateway) { g.write(files{"gateway.toml": g.read("gateway.toml") + unusableStore(t, "x")}) },
		"a broken policy": func(g *gateway) { g.write(files{"policy.json": "{"}) },
		"another data_dir, on Linux": func(g *gateway) {
			g.write(files{"gateway.toml": "data_dir = 'other'\n" + g.read("gateway.toml")})
		},
		"no file, on Linux": func(g *gateway) { must(t, os.Remove(g.path("gateway.toml"))) },
		"no socket, on Linux": func(g *gateway) {
			must(t, errors.Join(os.Remove(g.path("data/control.sock")), os.Remove(g.path("data/control.key"))))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if strings.HasSuffix(name, "on Linux") && runtime.GOOS != "linux" {
				t.Skip("only Linux can find a gateway without its files")
			}
			g := serve(t, setup{overHTTP: true, tables: "[admin]\nlisten = '127.0.0.1:0'"})
			alice, bob := g.as("alice"), g.as("bob")
			alice.call("run", `{}`).allowed()
			damage(g)
			lacks(t, g.run("grant", "revoke", "alice").exits(0).stderr, "Warning")
			alice.call("run", `{}`).hasStatus(http.StatusUnauthorized, "revoked")
			g.run("freeze").exits(0)
			bob.call("run", `{}`).denied("frozen")
			g.run("status").exits(0, "frozen")
			g.run("console").exits(0, "#signin=")
			g.run("approval", "list").exits(0)
			g.run("audit", "list").exits(0, "alice", "frozen")
			g.run("audit", "list", "--acts").exits(0, "grant.revoke", "freeze")
			g.run("unfreeze").exits(0)
			bob.call("run", `{}`).allowed()
		})
	}
}

func TestAnActIsRecordedThoughItsOutputIsAClosedPipe(t *testing.T) {
	t.Parallel()
	g := prepare(t, setup{})
	unread, pipe, err := os.Pipe()
	must(t, err)
	defer pipe.Close()
	unread.Close()
	for _, args := range [][]string{{"create", "--upstream", "sandbox"}, {"rotate"}, {"revoke"}} {
		cmd := g.command(t.Context(), built(t, binary), append(append([]string{"grant"}, args...), "ci", "--json")...)
		cmd.Stdout = pipe
		if cmd.Run() == nil {
			t.Errorf("%v wrote to a closed pipe", args)
		}
	}
	g.run("audit", "list", "--acts").exits(0, "grant.create", "grant.rotate", "grant.revoke")
}

func TestCommandsRefuseAnUnfinishedRestore(t *testing.T) {
	t.Parallel()
	g := prepare(t, setup{files: files{"data/.restoring/store.db": ""}})
	g.run("grant", "revoke", "alice").exits(1, "has not finished")
}

func TestThePoliciesOfCreatedGrantsAreChecked(t *testing.T) {
	t.Parallel()
	g := prepare(t, setup{files: files{"own.json": allowAll, "odd.json": denyExcept(`"run": {"plugins": [{"use": "no-such"}]}`)}})
	g.run("check").exits(0)
	if _, err := os.Stat(g.path("data/store.db")); err == nil {
		t.Error("check made a store")
	}
	g.run("grant", "create", "ci", "--upstream", "sandbox", "--policy", "odd.json").exits(1, "no-such")
	g.run("grant", "create", "ci", "--upstream", "sandbox", "--policy", "own.json").exits(0)
	must(t, os.Remove(g.path("own.json")))
	g.run("check").exits(1, "grant ci", "own.json")
	g.run("grant", "revoke", "ci").exits(0)
	g.run("check").exits(0)
}

func TestScanNeedsNoPasswordOfTheStore(t *testing.T) {
	t.Parallel()
	g := prepare(t, setup{server: `builtin = "practice"`, tables: unusableStore(t, "${STORE_PASSWORD}")})
	g.run("scan", "--upstream", "sandbox").exits(0, "sandbox_session")
}

func TestABrokenFileDoesNotSendACommandToAnotherGateway(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux can find a gateway without its files")
	}
	meant, other := serve(t, setup{overHTTP: true}), serve(t, setup{overHTTP: true})
	meant.write(files{"gateway.toml": fmt.Sprintf("data_dir = %q\noops", other.path("data"))})
	meant.run("grant", "revoke", "alice").exits(0)
	meant.as("alice").call("run", `{}`).hasStatus(http.StatusUnauthorized)
	other.as("alice").call("run", `{}`).allowed()
}
