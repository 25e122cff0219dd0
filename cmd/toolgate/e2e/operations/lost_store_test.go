package operations_test

import (
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func TestARevokedTokenDoesNotComeBackWithAnOlderStore(t *testing.T) {
	t.Parallel()
	removeStore := func(g *harness.Gateway) {
		for _, name := range []string{"store.db", "store.db-wal", "store.db-shm"} {
			assert.Must(t, os.RemoveAll(g.Path("data/"+name)))
		}
	}
	for name, c := range map[string]struct {
		lose   func(g *harness.Gateway)
		reason string
	}{
		"restored": {func(g *harness.Gateway) {
			assert.Must(t, os.RemoveAll(g.Path("data")))
			g.Run("restore", "earlier.tar.gz").Exits(0, "frozen", "alice", "bob", "unfreeze --restored")
		}, "restored from a backup"},
		"deleted":                  {removeStore, "found empty"},
		"deleted before any note":  {func(g *harness.Gateway) { removeStore(g); assert.Must(t, os.Remove(g.Path("data/store.id"))) }, "found empty"},
		"deleted, and then listed": {func(g *harness.Gateway) { removeStore(g); g.Run("grant", "list").Exits(0) }, "found empty"},
		"copied back": {func(g *harness.Gateway) {
			removeStore(g)
			g.Write(harness.Files{"data/store.db": g.Read("earlier.db")})
		}, "earlier copy"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := harness.Serve(t, harness.Setup{OverHTTP: true, Tables: harness.AdminTable})
			alice, bob := g.As("alice"), g.As("bob")
			g.Stop()
			g.Run("backup", "earlier.tar.gz").Exits(0)
			g.Write(harness.Files{"earlier.db": g.Read("data/store.db")})
			g.Run("grant", "revoke", "bob").Exits(0)
			c.lose(g)

			g.Start()
			bob.Call("run", `{}`).Denied("frozen", c.reason)
			alice.At("/readyz").Get().HasStatus(http.StatusOK)
			g.Run("status").Exits(0, c.reason, "unfreeze --restored")
			assert.Contains(t, g.Log(), `grants="alice bob"`)
			assert.Contains(t, g.Metrics(), "toolgate_store_restored 1")
			g.Run("unfreeze").Exits(0, "Still frozen")
			g.Run("grant", "revoke", "bob").Exits(0)
			alice.Call("run", `{}`).Denied("frozen")
			g.Run("unfreeze", "--restored").Exits(0)
			alice.Call("run", `{}`).Allowed()
			bob.Call("run", `{}`).HasStatus(http.StatusUnauthorized)
			g.Forwarded(1)
		})
	}
}

func TestAStoreThatIsDeletedUnderTheGatewayFreezesIt(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{OverHTTP: true})
	assert.Must(t, os.Remove(g.Path("data/store.db")))
	harness.Eventually(t, "status says so", func() bool { return strings.Contains(g.Run("status").Stdout, "Frozen") })
	assert.Equal(t, "a call passes", g.As("alice").Call("run", `{}`).OK(), false)
	g.Run("unfreeze", "--restored").Exits(1, "restart")
}

func TestAnEmptiedRedisFreezesEveryReplica(t *testing.T) {
	t.Parallel()
	redis, replicas := harness.ServeReplicas(t, 2, harness.Setup{OverHTTP: true})
	token := replicas[0].DeclaredToken("bob")
	replicas[1].Write(harness.Files{"data/bob.token": token})
	replicas[0].Run("grant", "revoke", "bob").Exits(0)
	harness.Eventually(t, "every replica has the revocation", func() bool {
		return replicas[1].WithToken(token).Request("ping", `{}`).Status == http.StatusUnauthorized
	})
	redis.Kill()
	redis.Dir = t.TempDir()
	redis.Start()
	for _, g := range replicas {
		bob := g.WithToken(token)
		harness.Eventually(t, "the replica is frozen", func() bool { return bob.Call("run", `{}`).Decision.Code == "frozen" })
		g.Signal(syscall.SIGHUP)
		harness.Eventually(t, "a reload", func() bool { return strings.Contains(g.Log(), "msg=reloaded") })
		bob.Call("run", `{}`).Denied("frozen", "found empty")
	}
	replicas[0].Forwarded(0)
}
