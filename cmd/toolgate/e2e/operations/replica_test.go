package operations_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func TestReplicasAdmitExactlyMaxAcrossARestartOfRedis(t *testing.T) {
	t.Parallel()
	redis, replicas := harness.ServeReplicas(t, 3, harness.Setup{OverHTTP: true,
		Policy: harness.DenyExcept(`"run": {"limits": [{"counter": "runs", "window": "hour", "max": 100, "scope": "policy"}]}`)})
	token := replicas[0].DeclaredToken("alice")
	load := func(callsEach int) int64 {
		var admitted atomic.Int64
		var callers sync.WaitGroup
		for _, g := range replicas {
			c := g.WithToken(token)
			harness.Eventually(t, "the replica serves", func() bool { return c.At("/readyz").Get().Status == http.StatusOK && c.Request("ping", `{}`).OK() })
			for range callsEach {
				callers.Go(func() {
					if a := c.Call("run", `{}`); a.OK() {
						admitted.Add(1)
					} else if a.Decision.Code != "rate_limited" {
						t.Errorf("want a result or rate_limited, got %v", a)
					}
				})
			}
		}
		callers.Wait()
		return admitted.Load()
	}
	assert.Equal(t, "calls admitted at first", load(20), 60)
	redis.Kill()
	for _, g := range replicas {
		g.WithToken(token).Call("run", `{}`).Denied("unavailable")
	}
	redis.Start()
	assert.Equal(t, "calls admitted after the restart", load(50), 40)
	replicas[0].Forwarded(100)
}

func TestReplicasShareApprovalsSessionsAndHandles(t *testing.T) {
	t.Parallel()
	_, replicas := harness.ServeReplicas(t, 2, harness.Setup{OverHTTP: true, Tables: "[approvals]\n" + harness.LongHold,
		Policy: strings.Replace(harness.BoxPolicy("server"), `"handles"`, `"tools": {"other": {"action": "require_approval"}}, "handles"`, 1)})
	one, two := replicas[0], replicas[1]
	alice := one.As("alice").Session()
	moved := two.WithToken(one.DeclaredToken("alice"))
	moved.Header = alice.Header

	alice.Call("make", `{"name":"demo"}`).Allowed()
	moved.Call("run", `{"name":"demo"}`).Allowed()
	moved.Call("make", `{"name":"second"}`).Denied("capacity_reached")
	two.WithToken(one.DeclaredToken("bob")).Call("run", `{"name":"demo"}`).Denied("not_owner")

	held := harness.Background(t, func() harness.Answer { return alice.Call("other", `{"n":1}`) })
	two.Approve(two.AwaitWaiting())
	held().Allowed(`{"n":1}`)
}

func TestAReplicasRestartUndoesNothingOfAnothers(t *testing.T) {
	t.Parallel()
	_, replicas := harness.ServeReplicas(t, 2, harness.Setup{Policy: harness.BoxPolicy("process")})
	one, two := replicas[0], replicas[1]
	old := one.DeclaredToken("alice")
	one.As("alice").Call("make", `{"name":"demo"}`).Allowed()
	two.WithToken(one.DeclaredToken("bob")).Call("make", `{"name":"demo"}`).Allowed()
	two.Run("grant", "rotate", "alice").Exits(0)

	one.Kill()
	one.Write(harness.Files{"gateway.toml": strings.Replace(one.Read("gateway.toml"), "[grants.bob]", "[grants.carol]", 1)})
	one.Start()
	one.WithToken(old).Call("other", `{}`).HasStatus(http.StatusUnauthorized)
	one.WithToken(two.DeclaredToken("alice")).Call("other", `{}`).Allowed()
	assert.Contains(t, one.Log(), "does not hold this grant's token")
	assert.Contains(t, two.Run("grant", "list").Exits(0).Stdout, "bob")
	two.WithToken(one.DeclaredToken("bob")).Call("run", `{"name":"demo"}`).Allowed()
	assert.Equal(t, "handles left", len(one.Handles()), 1)
	one.Run("serve").Exits(1, "another gateway")
}

func TestALongOutageOfRedisDeniesCallsAndEnds(t *testing.T) {
	t.Parallel()
	redis, replicas := harness.ServeReplicas(t, 1, harness.Setup{OverHTTP: true, Policy: harness.DenyExcept(`"run": {"rate_limit": "9/hour"}`)})
	g := replicas[0]
	alice := g.As("alice").Session()
	alice.Call("run", `{}`).Allowed()

	assert.Must(t, redis.Process.Process.Signal(syscall.SIGSTOP))
	alice.Call("run", `{}`).Denied("unavailable", "limits")
	alice.At("/readyz").Get().HasStatus(http.StatusServiceUnavailable, "store")
	harness.Eventually(t, "the grants are no longer trusted", func() bool { return strings.Contains(g.Log(), "cannot read the grants") })
	alice.Call("run", `{}`).Denied("unavailable", "check tokens")
	alice.Request("tools/list", `{}`).HasStatus(http.StatusServiceUnavailable)
	g.Forwarded(1)

	assert.Must(t, redis.Process.Process.Signal(syscall.SIGCONT))
	harness.Eventually(t, "calls work again", func() bool { return alice.Call("run", `{}`).OK() })
	assert.Lacks(t, g.Log(), "redis-password")
}

func TestEachActReachesTheLogOfOneReplica(t *testing.T) {
	t.Parallel()
	_, replicas := harness.ServeReplicas(t, 3, harness.Setup{})
	const acts = 12
	for _, g := range replicas {
		g.Signal(syscall.SIGSTOP) // so that all of them wake to the same full queue
	}
	var commands sync.WaitGroup
	for i := range acts { // together, since each first waits for the stopped gateway
		commands.Go(func() {
			replicas[0].Run("grant", "create", fmt.Sprint("g", i), "--upstream", "sandbox").Exits(0, "does not answer")
		})
	}
	commands.Wait()
	for _, g := range replicas {
		g.Signal(syscall.SIGCONT)
	}
	logged := func() (count int) {
		for _, g := range replicas {
			count += strings.Count(g.Run("audit", "list", "--acts", "--json").Exits(0).Stdout, `"grant.create"`)
		}
		return count
	}
	harness.Eventually(t, "the acts are logged", func() bool { return logged() >= acts })
	for _, g := range replicas {
		g.Stop()
	}
	assert.Equal(t, "acts in all logs", logged(), acts)
}
