package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
)

// unusableStore is a [store] table for a server of the test's that is no Redis.
func unusableStore(t *testing.T, password string) string {
	server := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(server.Close)
	return fmt.Sprintf("\n[store]\nurl = 'redis://:%s@%s'\n", password, server.Listener.Addr())
}

func TestRevokeSaysWhenTheGatewayMayUseAnotherStore(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{})
	lacks(t, g.run("grant", "revoke", "bob").exits(0).stderr, "Warning")
	original := g.read("gateway.toml")
	awaitStatus := func(part string) {
		eventually(t, "status says "+part, func() bool { return strings.Contains(g.run("status").stdout, part) })
	}

	g.write(files{"policy.json": "{"})
	awaitStatus("failed at")
	g.run("grant", "revoke", "alice").exits(0, "last reload failed")

	g.write(files{"policy.json": allowAll, "gateway.toml": original + unusableStore(t, "x")})
	awaitStatus("Needs a restart")
	g.run("grant", "revoke", "alice").exits(1, "does not use the store")

	g.write(files{"gateway.toml": "data_dir = 'other'\n" + original})
	g.run("grant", "revoke", "alice").exits(0, "Warning: no gateway is running on other")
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
