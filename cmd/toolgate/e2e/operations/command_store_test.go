package operations_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

// unusableStore is a [store] table for a server of the test's that is no Redis.
func unusableStore(t *testing.T, password string) string {
	server := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(server.Close)
	return fmt.Sprintf("\n[store]\nurl = 'redis://:%s@%s'\n", password, server.Listener.Addr())
}

func TestCommandsReachTheGatewayWhateverItsFilesSay(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(g *harness.Gateway){
		"a stray word": func(g *harness.Gateway) { g.Write(harness.Files{"gateway.toml": g.Read("gateway.toml") + "oops\n"}) },
		"an unknown key": func(g *harness.Gateway) {
			g.Write(harness.Files{"gateway.toml": "oops = 1\n" + g.Read("gateway.toml")})
		},
		"another store": func(g *harness.Gateway) {
			g.Write(harness.Files{"gateway.toml": g.Read("gateway.toml") + unusableStore(t, "x")})
		},
		"a broken policy": func(g *harness.Gateway) { g.Write(harness.Files{"policy.json": "{"}) },
		"another data_dir, on Linux": func(g *harness.Gateway) {
			g.Write(harness.Files{"gateway.toml": "data_dir = 'other'\n" + g.Read("gateway.toml")})
		},
		"no file, on Linux": func(g *harness.Gateway) { assert.Must(t, os.Remove(g.Path("gateway.toml"))) },
		"no socket, on Linux": func(g *harness.Gateway) {
			assert.Must(t, errors.Join(os.Remove(g.Path("data/control.sock")), os.Remove(g.Path("data/control.key"))))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if strings.HasSuffix(name, "on Linux") && runtime.GOOS != "linux" {
				t.Skip("only Linux can find a gateway without its files")
			}
			g := harness.Serve(t, harness.Setup{OverHTTP: true, Tables: "[admin]\nlisten = '127.0.0.1:0'"})
			alice, bob := g.As("alice"), g.As("bob")
			alice.Call("run", `{}`).Allowed()
			damage(g)
			assert.Lacks(t, g.Run("grant", "revoke", "alice").Exits(0).Stderr, "Warning")
			alice.Call("run", `{}`).HasStatus(http.StatusUnauthorized, "revoked")
			g.Run("freeze").Exits(0)
			bob.Call("run", `{}`).Denied("frozen")
			g.Run("status").Exits(0, "frozen")
			g.Run("console").Exits(0, "#signin=")
			g.Run("approval", "list").Exits(0)
			g.Run("audit", "list").Exits(0, "alice", "frozen")
			g.Run("audit", "list", "--acts").Exits(0, "grant.revoke", "freeze")
			g.Run("unfreeze").Exits(0)
			bob.Call("run", `{}`).Allowed()
		})
	}
}

func TestAnActIsRecordedThoughItsOutputIsAClosedPipe(t *testing.T) {
	t.Parallel()
	g := harness.Prepare(t, harness.Setup{})
	unread, pipe, err := os.Pipe()
	assert.Must(t, err)
	defer pipe.Close()
	unread.Close()
	for _, args := range [][]string{{"create", "--upstream", "sandbox"}, {"rotate"}, {"revoke"}} {
		cmd := g.Command(t.Context(), harness.Built(t, harness.Binary), append(append([]string{"grant"}, args...), "ci", "--json")...)
		cmd.Stdout = pipe
		if cmd.Run() == nil {
			t.Errorf("%v wrote to a closed pipe", args)
		}
	}
	g.Run("audit", "list", "--acts").Exits(0, "grant.create", "grant.rotate", "grant.revoke")
}

func TestCommandsRefuseAnUnfinishedRestore(t *testing.T) {
	t.Parallel()
	g := harness.Prepare(t, harness.Setup{Files: harness.Files{"data/.restoring/store.db": ""}})
	g.Run("grant", "revoke", "alice").Exits(1, "has not finished")
}

func TestThePoliciesOfCreatedGrantsAreChecked(t *testing.T) {
	t.Parallel()
	g := harness.Prepare(t, harness.Setup{Files: harness.Files{"own.json": harness.AllowAll, "odd.json": harness.DenyExcept(`"run": {"plugins": [{"use": "no-such"}]}`)}})
	g.Run("check").Exits(0)
	if _, err := os.Stat(g.Path("data/store.db")); err == nil {
		t.Error("check made a store")
	}
	g.Run("grant", "create", "ci", "--upstream", "sandbox", "--policy", "odd.json").Exits(1, "no-such")
	g.Run("grant", "create", "ci", "--upstream", "sandbox", "--policy", "own.json").Exits(0)
	assert.Must(t, os.Remove(g.Path("own.json")))
	g.Run("check").Exits(1, "grant ci", "own.json")
	g.Run("grant", "revoke", "ci").Exits(0)
	g.Run("check").Exits(0)
}

func TestScanNeedsNoPasswordOfTheStore(t *testing.T) {
	t.Parallel()
	g := harness.Prepare(t, harness.Setup{Server: `builtin = "practice"`, Tables: unusableStore(t, "${STORE_PASSWORD}")})
	g.Run("scan", "--upstream", "sandbox").Exits(0, "sandbox_session")
}

func TestABrokenFileDoesNotSendACommandToAnotherGateway(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux can find a gateway without its files")
	}
	meant, other := harness.Serve(t, harness.Setup{OverHTTP: true}), harness.Serve(t, harness.Setup{OverHTTP: true})
	meant.Write(harness.Files{"gateway.toml": fmt.Sprintf("data_dir = %q\noops", other.Path("data"))})
	meant.Run("grant", "revoke", "alice").Exits(0)
	meant.As("alice").Call("run", `{}`).HasStatus(http.StatusUnauthorized)
	other.As("alice").Call("run", `{}`).Allowed()
}
