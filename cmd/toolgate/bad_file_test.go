package main

import (
	"net/http"
	"strings"
	"testing"
)

// secondUpstream gives carol an upstream of her own, whose files are named other.*.
func secondUpstream(t *testing.T, keys string) string {
	return "[upstreams.other]\npolicy = 'other.json'\n" + upstream{t.TempDir()}.overHTTP(t) + "\n" + keys + "\n[grants.carol]\nupstream = 'other'\n" + adminTable
}

func TestABadFileHarmsOnlyWhatUsesIt(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]files{
		"a policy":   {"other.json": "{"},
		"a plugin":   {"other.json": denyExcept(`"run": {"plugins": [{"use": "absent"}]}`)},
		"a pin file": {"other.pins.json": "{"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := prepare(t, setup{overHTTP: true, tables: secondUpstream(t, "pins = 'other.pins.json'"), files: files{"other.json": allowAll}})
			g.run("pin", "--upstream", "other").exits(0)
			good := files{"other.json": allowAll, "other.pins.json": g.read("other.pins.json")}
			g.start()
			alice, carol := g.as("alice"), g.as("carol")
			g.write(damage)
			g.write(files{"policy.json": denyExcept(`"other": {}`)})
			eventually(t, "the tightened policy applies", func() bool { return alice.call("run", `{}`).decision.Code == "tool_denied" })
			carol.call("run", `{}`).allowed()
			eventually(t, "status tells of the bad file", func() bool { return strings.Contains(g.run("status").stdout, "in part") })
			contains(t, g.metrics(), "toolgate_last_reload_failed 1", `toolgate_upstream_closed{upstream="other"} 0`)
			g.run("check").exits(1)

			g.stop()
			g.start()
			alice.call("other", `{}`).allowed()
			alice.at("/readyz").get().hasStatus(http.StatusOK)
			id := carol.session().call("run", `{}`).denied("unavailable", "do not load").decision.ID
			g.run("audit", "show", id).exits(0, "other.")
			g.run("status").exits(0, "Upstream other", "closed: ")
			contains(t, g.log(), "an upstream is closed")
			contains(t, g.metrics(), "toolgate_last_reload_failed 1", `toolgate_upstream_closed{upstream="other"} 1`, `toolgate_upstream_closed{upstream="sandbox"} 0`)

			g.write(good)
			eventually(t, "the mended file applies", func() bool { return carol.call("run", `{}`).ok() })
			eventually(t, "the metrics agree", func() bool { return strings.Contains(g.metrics(), "toolgate_last_reload_failed 0") })
		})
	}
}

func TestAGrantsOwnBadFileClosesOnlyThatGrant(t *testing.T) {
	t.Parallel()
	g := prepare(t, setup{overHTTP: true, tables: "policy = 'bob.json'\n[grants.carol]\nupstream = 'sandbox'\n" + adminTable,
		files: files{"bob.json": "{", "data/carol.token": "short", "data/admin.token": "short"}})
	g.start()
	g.as("alice").call("run", `{}`).allowed()
	g.as("bob").call("run", `{}`).denied("unavailable")
	g.as("carol").call("run", `{}`).hasStatus(http.StatusUnauthorized)
	g.adminAs("admin").do("GET grants", "", http.StatusUnauthorized)
	g.run("status").exits(0, "Grant bob", "bob.json:1:", "Grant carol", "at least 32", "admin.token")
	contains(t, g.metrics(), "toolgate_grants_closed 2")
}

func TestAGatewayWithNothingToServeDoesNotStart(t *testing.T) {
	t.Parallel()
	prepare(t, setup{policy: "{"}).run("serve").exits(1, "policy.json:1:")
}

func TestACallOutlivesAnEditOfItsGrant(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{policy: `{"version": "1", "default": "allow",
		"tools": {"risky": {"action": "require_approval", "deny_if": [{"conditions": [{"path": "grant.labels.team", "op": "exists", "value": true}]}]}},
		"handles": {"box": {"create": [{"tool": "make", "ids": ["args.name"]}], "use": [{"tool": "enter", "id": "args.name"}]}}}`})
	bob := g.as("bob")
	create := background(t, func() answer { return bob.call("make", `{"name":"a","hold":true}`) })
	held := background(t, func() answer { return bob.call("risky", `{}`) })
	g.upstream.awaitCalls(t, 1)
	waiting := g.awaitWaiting()
	g.write(files{"gateway.toml": g.read("gateway.toml") + "labels = {team = 'ml'}\n"})
	eventually(t, "a reload", func() bool { return strings.Contains(g.log(), "msg=reloaded") })
	g.upstream.release(t)
	create().allowed()
	bob.call("enter", `{"name":"a"}`).allowed()
	g.approve(waiting)
	held().denied("argument_denied") // it had not been admitted, so the new label counts
}

func TestAReloadThatTheStoreMadeFailIsTriedAgain(t *testing.T) {
	t.Parallel()
	redis, replicas := serveReplicas(t, 1, setup{overHTTP: true})
	g := replicas[0]
	redis.kill()
	g.write(files{"policy.json": denyExcept("")})
	eventually(t, "the reload fails", func() bool { return strings.Contains(g.log(), "reload failed") })
	redis.start()
	eventually(t, "the policy applies", func() bool { return g.as("alice").call("run", `{}`).decision.Code == "tool_denied" })
}
