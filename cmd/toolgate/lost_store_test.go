package main

import (
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestARevokedTokenDoesNotComeBackWithAnOlderStore(t *testing.T) {
	t.Parallel()
	removeStore := func(g *gateway) {
		for _, name := range []string{"store.db", "store.db-wal", "store.db-shm"} {
			must(t, os.RemoveAll(g.path("data/"+name)))
		}
	}
	for name, c := range map[string]struct {
		lose   func(g *gateway)
		reason string
	}{
		"restored": {func(g *gateway) {
			must(t, os.RemoveAll(g.path("data")))
			g.run("restore", "earlier.tar.gz").exits(0, "frozen", "alice", "bob", "unfreeze --restored")
		}, "restored from a backup"},
		"deleted":                  {removeStore, "found empty"},
		"deleted before any note":  {func(g *gateway) { removeStore(g); must(t, os.Remove(g.path("data/store.id"))) }, "found empty"},
		"deleted, and then listed": {func(g *gateway) { removeStore(g); g.run("grant", "list").exits(0) }, "found empty"},
		"copied back":              {func(g *gateway) { removeStore(g); g.write(files{"data/store.db": g.read("earlier.db")}) }, "earlier copy"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := serve(t, setup{overHTTP: true, tables: adminTable})
			alice, bob := g.as("alice"), g.as("bob")
			g.stop()
			g.run("backup", "earlier.tar.gz").exits(0)
			g.write(files{"earlier.db": g.read("data/store.db")})
			g.run("grant", "revoke", "bob").exits(0)
			c.lose(g)

			g.start()
			bob.call("run", `{}`).denied("frozen", c.reason)
			alice.at("/readyz").get().hasStatus(http.StatusOK)
			g.run("status").exits(0, c.reason, "unfreeze --restored")
			contains(t, g.log(), `grants="alice bob"`)
			contains(t, g.metrics(), "toolgate_store_restored 1")
			g.run("unfreeze").exits(0, "Still frozen")
			g.run("grant", "revoke", "bob").exits(0)
			alice.call("run", `{}`).denied("frozen")
			g.run("unfreeze", "--restored").exits(0)
			alice.call("run", `{}`).allowed()
			bob.call("run", `{}`).hasStatus(http.StatusUnauthorized)
			g.forwarded(1)
		})
	}
}

func TestAStoreThatIsDeletedUnderTheGatewayFreezesIt(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{overHTTP: true})
	must(t, os.Remove(g.path("data/store.db")))
	eventually(t, "status says so", func() bool { return strings.Contains(g.run("status").stdout, "Frozen") })
	equal(t, "a call passes", g.as("alice").call("run", `{}`).ok(), false)
	g.run("unfreeze", "--restored").exits(1, "restart")
}

func TestAnEmptiedRedisFreezesEveryReplica(t *testing.T) {
	t.Parallel()
	redis, replicas := serveReplicas(t, 2, setup{overHTTP: true})
	token := replicas[0].declaredToken("bob")
	replicas[1].write(files{"data/bob.token": token})
	replicas[0].run("grant", "revoke", "bob").exits(0)
	eventually(t, "every replica has the revocation", func() bool {
		return replicas[1].withToken(token).request("ping", `{}`).status == http.StatusUnauthorized
	})
	redis.kill()
	redis.dir = t.TempDir()
	redis.start()
	for _, g := range replicas {
		bob := g.withToken(token)
		eventually(t, "the replica is frozen", func() bool { return bob.call("run", `{}`).decision.Code == "frozen" })
		g.signal(syscall.SIGHUP)
		eventually(t, "a reload", func() bool { return strings.Contains(g.log(), "msg=reloaded") })
		bob.call("run", `{}`).denied("frozen", "found empty")
	}
	replicas[0].forwarded(0)
}
