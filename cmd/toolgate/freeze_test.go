package main

import (
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

const (
	brakePolicy = `{"version": "1", "default": "allow", "tools": {"risky": {"action": "require_approval"}},
		"handles": {"box": {"create": [{"tool": "make", "ids": ["args.name"]}], "use": [{"tool": "enter", "id": "args.name"}]}}}`
)

func (g *gateway) metrics() string {
	return g.adminAs("admin-read-only").at("/metrics").get().hasStatus(http.StatusOK).body
}

func TestAFreezeDeniesWhatMatchesAndKeepsTheRest(t *testing.T) {
	t.Parallel()
	_, provider, issue := jwtProvider(t)
	g := serve(t, setup{policy: `{"version": "1", "default": "allow", "mode": "report"}`, overHTTP: true, tables: "labels = {team = 'ml'}\n" + adminTable + provider, files: files{"staff.json": allowAll}})
	alice, bob, subject := g.as("alice"), g.as("bob"), g.withToken(issue("carol", "agents"))
	subject.call("run", `{}`).allowed()
	name := g.decisions()[0].Grant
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
		g.run(append([]string{"freeze"}, c.flags...)...).exits(0)
		for i, agent := range []client{alice, bob, subject} {
			equal(t, fmt.Sprint(c.flags, " freezes agent ", i), agent.call("run", `{}`).decision.Code == "frozen", c.frozen[i])
		}
		g.run(append([]string{"unfreeze"}, c.flags...)...).exits(0, "Lifted")
	}
	g.run("freeze", "--grant", "alicia").exits(1, "no grant")
	g.run("freeze", "--upstream", "sandbx").exits(1, `did you mean "sandbox"`)
	g.run("unfreeze", "--grant", "").exits(2)

	g.adminAs("admin").do("POST freeze", "", http.StatusOK, "admin token")
	g.kill()
	g.start()
	alice.session().request("tools/list", `{}`).allowed()
	alice.at("/readyz").get().hasStatus(http.StatusOK)
	alice.call("run", `{}`).denied("frozen", "did not run")
	alice.request("resources/read", `{"uri":"file:///a"}`).failed("frozen")
	g.run("unfreeze", "--grant", "alice").exits(1, "no freeze was set")
	g.run("status").exits(0, "frozen", "admin token")
	contains(t, g.metrics(), "toolgate_frozen 1")
	contains(t, g.log(), "msg=frozen")
	g.adminAs("admin-read-only").do("POST unfreeze", "", http.StatusForbidden)
	g.adminAs("admin").do("POST unfreeze", "", http.StatusOK)
	alice.call("run", `{}`).allowed()
}

func TestAFreezeCancelsRunningCallsButNotACreate(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{policy: brakePolicy})
	alice := g.as("alice")
	plain := background(t, func() answer { return alice.call("run", `{"hold":true}`) })
	create := background(t, func() answer { return alice.call("make", `{"name":"a","hold":true}`) })
	others := background(t, func() answer { return g.as("bob").call("run", `{"hold":true}`) })
	held := background(t, func() answer { return alice.call("risky", `{}`) })
	g.upstream.awaitCalls(t, 3)
	g.awaitWaiting()

	g.run("freeze", "--grant", "alice").exits(0)
	g.run("audit", "show", plain().denied("frozen", "cancelled").decision.ID).exits(0, "unknown", "frozen")
	held().denied("frozen", "did not run")
	eventually(t, "the upstream hears of the cancellation", func() bool { return strings.Contains(fmt.Sprint(g.upstream.messages()), "notifications/cancelled") })
	g.upstream.release(t)
	create().allowed()
	others().allowed()
	g.run("unfreeze").exits(0)
	alice.call("enter", `{"name":"a"}`).allowed()
}

func TestAFreezeHoldsOnEveryReplica(t *testing.T) {
	t.Parallel()
	_, replicas := serveReplicas(t, 2, setup{overHTTP: true})
	alice := replicas[1].withToken(replicas[0].declaredToken("alice"))
	running := background(t, func() answer { return alice.call("run", `{"hold":true}`) })
	replicas[0].upstream.awaitCalls(t, 1)
	replicas[0].run("freeze").exits(0)
	running().denied("frozen")
	alice.call("run", `{}`).denied("frozen")
	replicas[0].upstream.release(t)
}

// limitFileSize makes the gateway's writes fail as on a full disk.
func (g *gateway) limitFileSize(size string) {
	if runtime.GOOS != "linux" {
		g.t.Skip("only Linux can limit the file size of a running process")
	}
	g.runProgram(need(g.t, "prlimit"), fmt.Sprint("--pid=", g.process.Process.Pid), "--fsize="+size+":").exits(0)
}

func TestTheBrakeWorksOnAFullDisk(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{overHTTP: true, tables: adminTable})
	alice, bob := g.as("alice"), g.as("bob")
	g.limitFileSize("0")
	g.run("grant", "revoke", "alice").exits(0, "will be stored")
	alice.call("run", `{}`).hasStatus(http.StatusUnauthorized, "revoked")
	g.run("freeze", "--grant", "bob").exits(0, "will be stored")
	g.run("grant", "list").exits(0, "revoked")
	g.run("console").exits(0, "#signin=")
	g.run("status").exits(0, "not stored yet", "audit log cannot be written", "grant bob")
	contains(t, g.metrics(), `toolgate_fault{part="unsaved"} 1`, `toolgate_fault{part="audit"} 1`)

	g.limitFileSize("unlimited")
	eventually(t, "all is stored", func() bool {
		return !strings.Contains(g.run("status").stdout, "Fault") && strings.Contains(g.run("audit", "list", "--acts").stdout, "freeze") && g.read("data/store.id") != ""
	})
	g.run("audit", "list", "--acts").exits(0, "grant.revoke")
	g.kill()
	g.start()
	alice.call("run", `{}`).hasStatus(http.StatusUnauthorized, "revoked")
	bob.call("run", `{}`).denied("frozen")
	g.run("unfreeze").exits(0)
	bob.call("run", `{}`).allowed()

	g.limitFileSize("0")
	g.run("grant", "revoke", "bob").exits(0)
	g.kill()
	g.start()
	bob.call("run", `{}`).denied("frozen", "before it could store")
}

func TestARevocationStopsAnAgentThatLoopsOnCreates(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{policy: brakePolicy, overHTTP: true, tables: "[bounds]\nrequests_per_second = 0"})
	var loops sync.WaitGroup
	var names, late atomic.Int64
	var revoked atomic.Bool
	for range 64 {
		alice := g.as("alice").http1()
		loops.Go(func() {
			for {
				after := revoked.Load()
				if a := alice.call("make", fmt.Sprintf(`{"name":"n%d"}`, names.Add(1))); a.status == http.StatusUnauthorized || a.err != nil {
					return
				} else if after {
					late.Add(1)
					return
				}
			}
		})
	}
	g.upstream.awaitCalls(t, 200)
	g.run("grant", "revoke", "alice").exits(0)
	revoked.Store(true)
	loops.Wait()
	equal(t, "requests served after the command returned", late.Load(), 0)
	var handles []struct{ ID string }
	g.run("handle", "list", "--json").decode(&handles)
	if made := len(g.upstream.calls()); len(handles) < made {
		t.Errorf("%d sandboxes were made, and %d are recorded", made, len(handles))
	}
}

func TestAnOutcomeThatMetAFullDiskIsRecordedLater(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{policy: brakePolicy, overHTTP: true})
	alice := g.as("alice")
	create := background(t, func() answer { return alice.call("make", `{"name":"a","hold":true}`) })
	g.upstream.awaitCalls(t, 1)
	defer g.upstream.release(t) // should the test be skipped
	g.limitFileSize("0")
	g.upstream.release(t)
	create().denied("unavailable", "ran")
	g.limitFileSize("unlimited")
	eventually(t, "the sandbox is its owner's", func() bool { return alice.call("enter", `{"name":"a"}`).ok() })
}
