package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

const auditSmallLog = "[bounds]\naudit_size = '1MiB'\nrequests_per_second = 0"

// auditWideArguments has 64 long names that are made of one character.
func auditWideArguments(t *testing.T, character string) string {
	arguments := map[string]int{}
	for n := range 64 {
		arguments[fmt.Sprint(n, strings.Repeat(character, 128))] = 1
	}
	text, err := json.Marshal(arguments)
	must(t, err)
	return string(text)
}

// auditWithinBounds checks the size of the folder and of each record.
func auditWithinBounds(t *testing.T, g *gateway) {
	paths, err := filepath.Glob(g.path("data/audit/*"))
	must(t, err)
	total := 0
	for _, path := range paths {
		data, err := os.ReadFile(path)
		must(t, err)
		total += len(data)
		for line := range strings.Lines(string(data)) {
			if len(line) > 4096 && filepath.Ext(path) == ".jsonl" {
				t.Fatalf("a record has %d bytes", len(line))
			}
		}
	}
	if total > 1<<20 {
		t.Errorf("the log has %d bytes", total)
	}
}

func TestAuditFloodErasesOnlyItsOwnRecords(t *testing.T) {
	t.Parallel()
	for name, flood := range map[string]struct{ tool, character, decision string }{
		"denied, with control characters": {strings.Repeat("\x01", 600), "\x01", "deny"},
		"denied, with long names":         {strings.Repeat("t", 600), "n", "deny"},
		"allowed":                         {"run", "\x01", "allow"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := prepare(t, setup{policy: denyExcept(`"run": {}`), tables: auditSmallLog})
			g.run("grant", "create", "carol", "--upstream", "sandbox").exits(0)
			g.start()
			alice, bob, arguments := g.as("alice"), g.as("bob"), auditWideArguments(t, flood.character)
			alice.call("run", `{}`).allowed()
			var proof struct{ Head string }
			g.run("audit", "verify", "--json").decode(&proof)
			first := g.decisions()[0].ID
			tool, err := json.Marshal(flood.tool)
			must(t, err)
			const calls = 500
			for n := range calls {
				bob.request("tools/call", fmt.Sprintf(`{"name": %s, "arguments": %s}`, tool, arguments))
				if n%100 == 0 {
					alice.call("other", `{}`).denied("tool_denied")
				}
			}
			g.stop()
			auditWithinBounds(t, g)
			equal(t, "alice's decisions", strings.Count(g.run("audit", "export", "--grant", "alice").exits(0).stdout, "\n"), 6)
			left := strings.Count(g.run("audit", "export", "--tool", flood.tool, "--grant", "bob", "--decision", flood.decision).exits(0).stdout, `"clipped":true`)
			if left < 100 || left >= calls {
				t.Errorf("%d of bob's %d decisions are left", left, calls)
			}
			g.run("audit", "show", first).exits(0, "ok after")
			g.run("audit", "list", "--acts").exits(0, "grant.create", "gateway.start", "audit.prune", "of bob")
			g.run("audit", "verify", "--head", proof.Head).exits(0, "intact", "Gaps from pruning")
			contains(t, g.log(), "pruned before audit_age", "of bob")
		})
	}
}

func TestAuditSurvivesKillsWhilePruning(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{policy: denyExcept(`"run": {}`), tables: auditSmallLog})
	auditBulk(g.as("bob"), 230)
	arguments := auditWideArguments(t, "n")
	for round := range 6 {
		g.as("alice").call("run", `{}`).allowed()
		var done atomic.Bool
		bob := g.as("bob")
		load := background(t, func() bool {
			for !done.Load() {
				bob.call("other", arguments)
			}
			return true
		})
		// A draft is there for a moment only, so missing it is no failure.
		for deadline := time.Now().Add(time.Second); time.Now().Before(deadline); time.Sleep(100 * time.Microsecond) {
			if _, err := os.Stat(g.path("data/audit/draft")); err == nil {
				break
			}
		}
		g.kill()
		done.Store(true)
		load()
		g.run("audit", "verify").exits(0, "intact")
		equal(t, "alice's decisions", strings.Count(g.run("audit", "export", "--grant", "alice").exits(0).stdout, "\n"), round+1)
		auditWithinBounds(t, g)
		g.start()
	}
	auditBulk(g.as("bob"), 60)
	g.run("audit", "verify").exits(0, "Gaps from pruning")
}

func TestAuditReasonHoldsNoPassword(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{policy: denyExcept(`"run": {"require": [{"conditions": [{"path": "args.url", "op": "eq", "value": "x"}]}]}`)})
	id := g.as("alice").call("run", `{"url": "postgres://admin:pw-example@db/x"}`).denied("argument_denied").decision.ID
	g.run("audit", "show", id).exits(0, "postgres://admin:[redacted]@db/x")
	g.stop()
	lacks(t, g.stored(), "pw-example")
}
