package operations_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

// secondUpstream gives carol an upstream of her own, whose files are named other.*.
func secondUpstream(t *testing.T, keys string) string {
	return "[upstreams.other]\npolicy = 'other.json'\n" + harness.Upstream{Dir: t.TempDir()}.OverHTTP(t) + "\n" + keys + "\n[grants.carol]\nupstream = 'other'\n" + harness.AdminTable
}

func TestABadFileHarmsOnlyWhatUsesIt(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]harness.Files{
		"a policy":   {"other.json": "{"},
		"a plugin":   {"other.json": harness.DenyExcept(`"run": {"plugins": [{"use": "absent"}]}`)},
		"a pin file": {"other.pins.json": "{"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := harness.Prepare(t, harness.Setup{OverHTTP: true, Tables: secondUpstream(t, "pins = 'other.pins.json'"), Files: harness.Files{"other.json": harness.AllowAll}})
			g.Run("pin", "--upstream", "other").Exits(0)
			good := harness.Files{"other.json": harness.AllowAll, "other.pins.json": g.Read("other.pins.json")}
			g.Start()
			alice, carol := g.As("alice"), g.As("carol")
			g.Write(damage)
			g.Write(harness.Files{"policy.json": harness.DenyExcept(`"other": {}`)})
			harness.Eventually(t, "the tightened policy applies", func() bool { return alice.Call("run", `{}`).Decision.Code == "tool_denied" })
			carol.Call("run", `{}`).Allowed()
			harness.Eventually(t, "status tells of the bad file", func() bool { return strings.Contains(g.Run("status").Stdout, "in part") })
			assert.Contains(t, g.Metrics(), "toolgate_last_reload_failed 1", `toolgate_upstream_closed{upstream="other"} 0`)
			g.Run("check").Exits(1)

			g.Stop()
			g.Start()
			alice.Call("other", `{}`).Allowed()
			alice.At("/readyz").Get().HasStatus(http.StatusOK)
			id := carol.Session().Call("run", `{}`).Denied("unavailable", "do not load").Decision.ID
			g.Run("audit", "show", id).Exits(0, "other.")
			g.Run("status").Exits(0, "Upstream other", "closed: ")
			assert.Contains(t, g.Log(), "an upstream is closed")
			assert.Contains(t, g.Metrics(), "toolgate_last_reload_failed 1", `toolgate_upstream_closed{upstream="other"} 1`, `toolgate_upstream_closed{upstream="sandbox"} 0`)

			g.Write(good)
			harness.Eventually(t, "the mended file applies", func() bool { return carol.Call("run", `{}`).OK() })
			harness.Eventually(t, "the metrics agree", func() bool { return strings.Contains(g.Metrics(), "toolgate_last_reload_failed 0") })
		})
	}
}

func TestAGrantsOwnBadFileClosesOnlyThatGrant(t *testing.T) {
	t.Parallel()
	g := harness.Prepare(t, harness.Setup{OverHTTP: true, Tables: "policy = 'bob.json'\n[grants.carol]\nupstream = 'sandbox'\n" + harness.AdminTable,
		Files: harness.Files{"bob.json": "{", "data/carol.token": "short", "data/admin.token": "short"}})
	g.Start()
	g.As("alice").Call("run", `{}`).Allowed()
	g.As("bob").Call("run", `{}`).Denied("unavailable")
	g.As("carol").Call("run", `{}`).HasStatus(http.StatusUnauthorized)
	g.AdminAs("admin").Do("GET grants", "", http.StatusUnauthorized)
	g.Run("status").Exits(0, "Grant bob", "bob.json:1:", "Grant carol", "at least 32", "admin.token")
	assert.Contains(t, g.Metrics(), "toolgate_grants_closed 2")
}

func TestAGatewayWithNothingToServeDoesNotStart(t *testing.T) {
	t.Parallel()
	harness.Prepare(t, harness.Setup{Policy: "{"}).Run("serve").Exits(1, "policy.json:1:")
}

func TestACallOutlivesAnEditOfItsGrant(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Policy: `{"version": "1", "default": "allow",
		"tools": {"risky": {"action": "require_approval", "deny_if": [{"conditions": [{"path": "grant.labels.team", "op": "exists", "value": true}]}]}},
		"handles": {"box": {"create": [{"tool": "make", "ids": ["args.name"]}], "use": [{"tool": "enter", "id": "args.name"}]}}}`})
	bob := g.As("bob")
	create := harness.Background(t, func() harness.Answer { return bob.Call("make", `{"name":"a","hold":true}`) })
	held := harness.Background(t, func() harness.Answer { return bob.Call("risky", `{}`) })
	g.Upstream.AwaitCalls(t, 1)
	waiting := g.AwaitWaiting()
	g.Write(harness.Files{"gateway.toml": g.Read("gateway.toml") + "labels = {team = 'ml'}\n"})
	harness.Eventually(t, "a reload", func() bool { return strings.Contains(g.Log(), "msg=reloaded") })
	g.Upstream.Release(t)
	create().Allowed()
	bob.Call("enter", `{"name":"a"}`).Allowed()
	g.Approve(waiting)
	held().Denied("argument_denied") // it had not been admitted, so the new label counts
}

func TestAReloadThatTheStoreMadeFailIsTriedAgain(t *testing.T) {
	t.Parallel()
	redis, replicas := harness.ServeReplicas(t, 1, harness.Setup{OverHTTP: true})
	g := replicas[0]
	redis.Kill()
	g.Write(harness.Files{"policy.json": harness.DenyExcept("")})
	harness.Eventually(t, "the reload fails", func() bool { return strings.Contains(g.Log(), "reload failed") })
	redis.Start()
	harness.Eventually(t, "the policy applies", func() bool { return g.As("alice").Call("run", `{}`).Decision.Code == "tool_denied" })
}
