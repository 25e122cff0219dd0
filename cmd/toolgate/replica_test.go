package main

import (
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
)

// redisServer is a real Redis on loopback that loses nothing when it is killed.
type redisServer struct {
	t            *testing.T
	dir, address string
	process      *exec.Cmd
}

func (r *redisServer) start() {
	_, port, _ := net.SplitHostPort(r.address)
	r.process = exec.Command(need(r.t, "redis-server"), "--bind", "127.0.0.1", "--port", port, "--dir", r.dir,
		"--save", "", "--appendonly", "yes", "--appendfsync", "always", "--requirepass", "redis-password")
	must(r.t, r.process.Start())
	eventually(r.t, "Redis listens", func() bool {
		conn, err := net.Dial("tcp", r.address)
		return err == nil && conn.Close() == nil
	})
}

func (r *redisServer) kill() { _, _ = r.process.Process.Kill(), r.process.Wait() }

// serveReplicas starts gateways in folders of their own. Only the first has token
// files. With overHTTP, they share its upstream.
func serveReplicas(t *testing.T, count int, s setup) (*redisServer, []*gateway) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	redis := &redisServer{t: t, dir: t.TempDir(), address: free.Addr().String()}
	must(t, free.Close())
	redis.start()
	t.Cleanup(redis.kill)
	s.tables += "\n[store]\nurl = \"redis://:${STORE_PASSWORD}@" + redis.address + "/0\""
	var replicas []*gateway
	for range count {
		g := prepare(t, s)
		g.env = []string{"STORE_PASSWORD=redis-password"}
		if len(replicas) > 0 && s.overHTTP {
			g.write(files{"gateway.toml": replicas[0].read("gateway.toml")})
			g.listenOn("127.0.0.1:0")
		}
		g.start()
		replicas = append(replicas, g)
	}
	return redis, replicas
}

func (g *gateway) declaredToken(grant string) string {
	return strings.TrimSpace(g.read("data/" + grant + ".token"))
}

func TestReplicasAdmitExactlyMaxAcrossARestartOfRedis(t *testing.T) {
	t.Parallel()
	redis, replicas := serveReplicas(t, 3, setup{overHTTP: true,
		policy: denyExcept(`"run": {"limits": [{"counter": "runs", "window": "hour", "max": 100, "scope": "policy"}]}`)})
	token := replicas[0].declaredToken("alice")
	load := func(callsEach int) int64 {
		var admitted atomic.Int64
		var callers sync.WaitGroup
		for _, g := range replicas {
			c := g.withToken(token)
			eventually(t, "the replica serves", func() bool { return c.at("/readyz").get().status == http.StatusOK && c.request("ping", `{}`).ok() })
			for range callsEach {
				callers.Go(func() {
					if a := c.call("run", `{}`); a.ok() {
						admitted.Add(1)
					} else if a.decision.Code != "rate_limited" {
						t.Errorf("want a result or rate_limited, got %v", a)
					}
				})
			}
		}
		callers.Wait()
		return admitted.Load()
	}
	equal(t, "calls admitted at first", load(20), 60)
	redis.kill()
	for _, g := range replicas {
		g.withToken(token).call("run", `{}`).denied("unavailable")
	}
	redis.start()
	equal(t, "calls admitted after the restart", load(50), 40)
	replicas[0].forwarded(100)
}

func TestReplicasShareApprovalsSessionsAndHandles(t *testing.T) {
	t.Parallel()
	_, replicas := serveReplicas(t, 2, setup{overHTTP: true, tables: "[approvals]\n" + longHold,
		policy: strings.Replace(boxPolicy("server"), `"handles"`, `"tools": {"other": {"action": "require_approval"}}, "handles"`, 1)})
	one, two := replicas[0], replicas[1]
	alice := one.as("alice").session()
	moved := two.withToken(one.declaredToken("alice"))
	moved.header = alice.header

	alice.call("make", `{"name":"demo"}`).allowed()
	moved.call("run", `{"name":"demo"}`).allowed()
	moved.call("make", `{"name":"second"}`).denied("capacity_reached")
	two.withToken(one.declaredToken("bob")).call("run", `{"name":"demo"}`).denied("not_owner")

	held := background(t, func() answer { return alice.call("other", `{"n":1}`) })
	two.approve(two.awaitWaiting())
	held().allowed(`{"n":1}`)
}

func TestAReplicasRestartUndoesNothingOfAnothers(t *testing.T) {
	t.Parallel()
	_, replicas := serveReplicas(t, 2, setup{policy: boxPolicy("process")})
	one, two := replicas[0], replicas[1]
	old := one.declaredToken("alice")
	one.as("alice").call("make", `{"name":"demo"}`).allowed()
	two.withToken(one.declaredToken("bob")).call("make", `{"name":"demo"}`).allowed()
	two.run("grant", "rotate", "alice").exits(0)

	one.kill()
	one.write(files{"gateway.toml": strings.Replace(one.read("gateway.toml"), "[grants.bob]", "[grants.carol]", 1)})
	one.start()
	one.withToken(old).call("other", `{}`).hasStatus(http.StatusUnauthorized)
	one.withToken(two.declaredToken("alice")).call("other", `{}`).allowed()
	contains(t, one.log(), "does not hold this grant's token")
	contains(t, two.run("grant", "list").exits(0).stdout, "bob")
	two.withToken(one.declaredToken("bob")).call("run", `{"name":"demo"}`).allowed()
	equal(t, "handles left", len(one.handles()), 1)
	one.run("serve").exits(1, "another gateway")
}

func TestALongOutageOfRedisDeniesCallsAndEnds(t *testing.T) {
	t.Parallel()
	redis, replicas := serveReplicas(t, 1, setup{overHTTP: true, policy: denyExcept(`"run": {"rate_limit": "9/hour"}`)})
	g := replicas[0]
	alice := g.as("alice").session()
	alice.call("run", `{}`).allowed()

	must(t, redis.process.Process.Signal(syscall.SIGSTOP))
	alice.call("run", `{}`).denied("unavailable", "limits")
	alice.at("/readyz").get().hasStatus(http.StatusServiceUnavailable, "store")
	eventually(t, "the grants are no longer trusted", func() bool { return strings.Contains(g.log(), "cannot read the grants") })
	alice.call("run", `{}`).denied("unavailable", "check tokens")
	alice.request("tools/list", `{}`).hasStatus(http.StatusServiceUnavailable)
	g.forwarded(1)

	must(t, redis.process.Process.Signal(syscall.SIGCONT))
	eventually(t, "calls work again", func() bool { return alice.call("run", `{}`).ok() })
	lacks(t, g.log(), "redis-password")
}

func TestEachActReachesTheLogOfOneReplica(t *testing.T) {
	t.Parallel()
	_, replicas := serveReplicas(t, 3, setup{})
	const acts = 12
	for _, g := range replicas {
		g.signal(syscall.SIGSTOP) // so that all of them wake to the same full queue
	}
	var commands sync.WaitGroup
	for i := range acts { // together, since each first waits for the stopped gateway
		commands.Go(func() {
			replicas[0].run("grant", "create", fmt.Sprint("g", i), "--upstream", "sandbox").exits(0, "does not answer")
		})
	}
	commands.Wait()
	for _, g := range replicas {
		g.signal(syscall.SIGCONT)
	}
	logged := func() (count int) {
		for _, g := range replicas {
			count += strings.Count(g.run("audit", "list", "--acts", "--json").exits(0).stdout, `"grant.create"`)
		}
		return count
	}
	eventually(t, "the acts are logged", func() bool { return logged() >= acts })
	for _, g := range replicas {
		g.stop()
	}
	equal(t, "acts in all logs", logged(), acts)
}
