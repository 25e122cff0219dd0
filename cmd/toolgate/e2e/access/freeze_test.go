package access_test

import (
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

const (
	brakePolicy = `{"version": "1", "default": "allow", "tools": {"risky": {"action": "require_approval"}},
		"handles": {"box": {"create": [{"tool": "make", "ids": ["args.name"]}], "use": [{"tool": "enter", "id": "args.name"}]}}}`
)

func TestAFreezeDeniesWhatMatchesAndKeepsTheRest(t *testing.T) {
	t.Parallel()
	_, provider, issue := jwtProvider(t)
	g := harness.Serve(t, harness.Setup{Policy: `{"version": "1", "default": "allow", "mode": "report"}`, OverHTTP: true, Tables: "labels = {team = 'ml'}\n" + harness.AdminTable + provider, Files: harness.Files{"staff.json": harness.AllowAll}})
	alice, bob, subject := g.As("alice"), g.As("bob"), g.WithToken(issue("carol", "agents"))
	subject.Call("run", `{}`).Allowed()
	name := g.Decisions()[0].Grant
	for _, c := range []struct {
		flags  []string
		frozen [3]bool
	}{
		{[]string{"--grant", "alice"}, [3]bool{true, false, false}},
		{[]string{"--grant", name}, [3]bool{false, false, true}},
		{[]string{"--label", "team=ml", "--grant", "bob"}, [3]bool{false, true, false}},
		{[]string{"--upstream", "sandbox"}, [3]bool{true, true, true}},
		{nil, [3]bool{true, true, true}},
	} {
		g.Run(append([]string{"freeze"}, c.flags...)...).Exits(0)
		for i, agent := range []harness.Client{alice, bob, subject} {
			assert.Equal(t, fmt.Sprint(c.flags, " freezes agent ", i), agent.Call("run", `{}`).Decision.Code == "frozen", c.frozen[i])
		}
		g.Run(append([]string{"unfreeze"}, c.flags...)...).Exits(0, "Lifted")
	}
	g.Run("freeze", "--grant", "alicia").Exits(1, "no grant")
	g.Run("freeze", "--upstream", "sandbx").Exits(1, `did you mean "sandbox"`)
	g.Run("unfreeze", "--grant", "").Exits(2)

	g.AdminAs("admin").Do("POST freeze", "", http.StatusOK, "admin token")
	g.Kill()
	g.Start()
	alice.Session().Request("tools/list", `{}`).Allowed()
	alice.At("/readyz").Get().HasStatus(http.StatusOK)
	alice.Call("run", `{}`).Denied("frozen", "did not run")
	alice.Request("resources/read", `{"uri":"file:///a"}`).Failed("frozen")
	g.Run("unfreeze", "--grant", "alice").Exits(1, "no freeze was set")
	g.Run("status").Exits(0, "frozen", "admin token")
	assert.Contains(t, g.Metrics(), "toolgate_frozen 1")
	assert.Contains(t, g.Log(), "msg=frozen")
	g.AdminAs("admin-read-only").Do("POST unfreeze", "", http.StatusForbidden)
	g.AdminAs("admin").Do("POST unfreeze", "", http.StatusOK)
	alice.Call("run", `{}`).Allowed()
}

func TestAFreezeCancelsRunningCallsButNotACreate(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Policy: brakePolicy})
	alice := g.As("alice")
	plain := harness.Background(t, func() harness.Answer { return alice.Call("run", `{"hold":true}`) })
	create := harness.Background(t, func() harness.Answer { return alice.Call("make", `{"name":"a","hold":true}`) })
	others := harness.Background(t, func() harness.Answer { return g.As("bob").Call("run", `{"hold":true}`) })
	held := harness.Background(t, func() harness.Answer { return alice.Call("risky", `{}`) })
	g.Upstream.AwaitCalls(t, 3)
	g.AwaitWaiting()

	g.Run("freeze", "--grant", "alice").Exits(0)
	g.Run("audit", "show", plain().Denied("frozen", "cancelled").Decision.ID).Exits(0, "unknown", "frozen")
	held().Denied("frozen", "did not run")
	harness.Eventually(t, "the upstream hears of the cancellation", func() bool { return strings.Contains(fmt.Sprint(g.Upstream.Messages()), "notifications/cancelled") })
	g.Upstream.Release(t)
	create().Allowed()
	others().Allowed()
	g.Run("unfreeze").Exits(0)
	alice.Call("enter", `{"name":"a"}`).Allowed()
}

func TestAFreezeHoldsOnEveryReplica(t *testing.T) {
	t.Parallel()
	_, replicas := harness.ServeReplicas(t, 2, harness.Setup{OverHTTP: true})
	alice := replicas[1].WithToken(replicas[0].DeclaredToken("alice"))
	running := harness.Background(t, func() harness.Answer { return alice.Call("run", `{"hold":true}`) })
	replicas[0].Upstream.AwaitCalls(t, 1)
	replicas[0].Run("freeze").Exits(0)
	running().Denied("frozen")
	alice.Call("run", `{}`).Denied("frozen")
	replicas[0].Upstream.Release(t)
}

// limitFileSize makes the gateway's writes fail as on a full disk.
func limitFileSize(g *harness.Gateway, size string) {
	if runtime.GOOS != "linux" {
		g.T.Skip("only Linux can limit the file size of a running process")
	}
	g.RunProgram(harness.Need(g.T, "prlimit"), fmt.Sprint("--pid=", g.Process.Process.Pid), "--fsize="+size+":").Exits(0)
}

func TestTheBrakeWorksOnAFullDisk(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{OverHTTP: true, Tables: harness.AdminTable})
	alice, bob := g.As("alice"), g.As("bob")
	limitFileSize(g, "0")
	g.Run("grant", "revoke", "alice").Exits(0, "will be stored")
	alice.Call("run", `{}`).HasStatus(http.StatusUnauthorized, "revoked")
	g.Run("freeze", "--grant", "bob").Exits(0, "will be stored")
	g.Run("grant", "list").Exits(0, "revoked")
	g.Run("console").Exits(0, "#signin=")
	g.Run("status").Exits(0, "not stored yet", "audit log cannot be written", "grant bob")
	assert.Contains(t, g.Metrics(), `toolgate_fault{part="unsaved"} 1`, `toolgate_fault{part="audit"} 1`)

	limitFileSize(g, "unlimited")
	harness.Eventually(t, "all is stored", func() bool {
		return !strings.Contains(g.Run("status").Stdout, "Fault") && strings.Contains(g.Run("audit", "list", "--acts").Stdout, "freeze") && g.Read("data/store.id") != ""
	})
	g.Run("audit", "list", "--acts").Exits(0, "grant.revoke")
	g.Kill()
	g.Start()
	alice.Call("run", `{}`).HasStatus(http.StatusUnauthorized, "revoked")
	bob.Call("run", `{}`).Denied("frozen")
	g.Run("unfreeze").Exits(0)
	bob.Call("run", `{}`).Allowed()

	limitFileSize(g, "0")
	g.Run("grant", "revoke", "bob").Exits(0)
	g.Kill()
	g.Start()
	bob.Call("run", `{}`).Denied("frozen", "before it could store")
}

func TestARevocationStopsAnAgentThatLoopsOnCreates(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Policy: brakePolicy, OverHTTP: true, Tables: "[bounds]\nrequests_per_second = 0"})
	var loops sync.WaitGroup
	var names, late atomic.Int64
	var revoked atomic.Bool
	for range 64 {
		alice := g.As("alice").HTTP1()
		loops.Go(func() {
			for {
				after := revoked.Load()
				if a := alice.Call("make", fmt.Sprintf(`{"name":"n%d"}`, names.Add(1))); a.Status == http.StatusUnauthorized || a.Err != nil {
					return
				} else if after {
					late.Add(1)
					return
				}
			}
		})
	}
	g.Upstream.AwaitCalls(t, 200)
	g.Run("grant", "revoke", "alice").Exits(0)
	revoked.Store(true)
	loops.Wait()
	assert.Equal(t, "requests served after the command returned", late.Load(), 0)
	var handles []struct{ ID string }
	g.Run("handle", "list", "--json").Decode(&handles)
	if made := len(g.Upstream.Calls()); len(handles) < made {
		t.Errorf("%d sandboxes were made, and %d are recorded", made, len(handles))
	}
}

func TestAnOutcomeThatMetAFullDiskIsRecordedLater(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Policy: brakePolicy, OverHTTP: true})
	alice := g.As("alice")
	create := harness.Background(t, func() harness.Answer { return alice.Call("make", `{"name":"a","hold":true}`) })
	g.Upstream.AwaitCalls(t, 1)
	defer g.Upstream.Release(t) // should the test be skipped
	limitFileSize(g, "0")
	g.Upstream.Release(t)
	create().Denied("unavailable", "ran")
	limitFileSize(g, "unlimited")
	harness.Eventually(t, "the sandbox is its owner's", func() bool { return alice.Call("enter", `{"name":"a"}`).OK() })
}
