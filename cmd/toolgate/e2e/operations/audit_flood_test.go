package operations_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

const auditSmallLog = "[bounds]\naudit_size = '1MiB'\nrequests_per_second = 0"

// auditWideArguments has 64 long names that are made of one character.
func auditWideArguments(t *testing.T, character string) string {
	arguments := map[string]int{}
	for n := range 64 {
		arguments[fmt.Sprint(n, strings.Repeat(character, 128))] = 1
	}
	text, err := json.Marshal(arguments)
	assert.Must(t, err)
	return string(text)
}

// auditWithinBounds checks the size of the folder and of each record.
func auditWithinBounds(t *testing.T, g *harness.Gateway) {
	paths, err := filepath.Glob(g.Path("data/audit/*"))
	assert.Must(t, err)
	total := 0
	for _, path := range paths {
		data, err := os.ReadFile(path)
		assert.Must(t, err)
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
			g := harness.Prepare(t, harness.Setup{Policy: harness.DenyExcept(`"run": {}`), Tables: auditSmallLog})
			g.Run("grant", "create", "carol", "--upstream", "sandbox").Exits(0)
			g.Start()
			alice, bob, arguments := g.As("alice"), g.As("bob"), auditWideArguments(t, flood.character)
			alice.Call("run", `{}`).Allowed()
			var proof struct{ Head string }
			g.Run("audit", "verify", "--json").Decode(&proof)
			first := g.Decisions()[0].ID
			tool, err := json.Marshal(flood.tool)
			assert.Must(t, err)
			const calls = 500
			for n := range calls {
				bob.Request("tools/call", fmt.Sprintf(`{"name": %s, "arguments": %s}`, tool, arguments))
				if n%100 == 0 {
					alice.Call("other", `{}`).Denied("tool_denied")
				}
			}
			g.Stop()
			auditWithinBounds(t, g)
			assert.Equal(t, "alice's decisions", strings.Count(g.Run("audit", "export", "--grant", "alice").Exits(0).Stdout, "\n"), 6)
			left := strings.Count(g.Run("audit", "export", "--tool", flood.tool, "--grant", "bob", "--decision", flood.decision).Exits(0).Stdout, `"clipped":true`)
			if left < 100 || left >= calls {
				t.Errorf("%d of bob's %d decisions are left", left, calls)
			}
			g.Run("audit", "show", first).Exits(0, "ok after")
			g.Run("audit", "list", "--acts").Exits(0, "grant.create", "gateway.start", "audit.prune", "of bob")
			g.Run("audit", "verify", "--head", proof.Head).Exits(0, "intact", "Gaps from pruning")
			assert.Contains(t, g.Log(), "pruned before audit_age", "of bob")
		})
	}
}

func TestAuditSurvivesKillsWhilePruning(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Policy: harness.DenyExcept(`"run": {}`), Tables: auditSmallLog})
	auditBulk(g.As("bob"), 230)
	arguments := auditWideArguments(t, "n")
	for round := range 6 {
		g.As("alice").Call("run", `{}`).Allowed()
		var done atomic.Bool
		bob := g.As("bob")
		load := harness.Background(t, func() bool {
			for !done.Load() {
				bob.Call("other", arguments)
			}
			return true
		})
		// A draft is there for a moment only, so missing it is no failure.
		for deadline := time.Now().Add(time.Second); time.Now().Before(deadline); time.Sleep(100 * time.Microsecond) {
			if _, err := os.Stat(g.Path("data/audit/draft")); err == nil {
				break
			}
		}
		g.Kill()
		done.Store(true)
		load()
		g.Run("audit", "verify").Exits(0, "intact")
		assert.Equal(t, "alice's decisions", strings.Count(g.Run("audit", "export", "--grant", "alice").Exits(0).Stdout, "\n"), round+1)
		auditWithinBounds(t, g)
		g.Start()
	}
	auditBulk(g.As("bob"), 60)
	g.Run("audit", "verify").Exits(0, "Gaps from pruning")
}

func TestAuditReasonHoldsNoPassword(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Policy: harness.DenyExcept(`"run": {"require": [{"conditions": [{"path": "args.url", "op": "eq", "value": "x"}]}]}`)})
	id := g.As("alice").Call("run", `{"url": "postgres://admin:pw-example@db/x"}`).Denied("argument_denied").Decision.ID
	g.Run("audit", "show", id).Exits(0, "postgres://admin:[redacted]@db/x")
	g.Stop()
	assert.Lacks(t, g.Stored(), "pw-example")
}
