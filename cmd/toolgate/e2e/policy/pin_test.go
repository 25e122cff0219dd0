package policy_test

import (
	"syscall"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

const (
	toolsAsPinned = `{"tools":[{"name":"run","description":"Runs code","inputSchema":{}},{"name":"other","inputSchema":{}},{"name":"gone","inputSchema":{}}]}`
	toolsAltered  = `{"tools":[{"name":"run","description":"Runs code\u202e and more","inputSchema":{}},{"inputSchema":{},"name":"other"},{"name":"fresh","inputSchema":{}}]}`
)

func TestPinRecordsAndCompares(t *testing.T) {
	t.Parallel()
	for _, overHTTP := range []bool{false, true} {
		g := harness.Prepare(t, harness.Setup{OverHTTP: overHTTP})
		g.Upstream.AnswerWith(t, "tools/list", toolsAsPinned)
		g.Run("pin", "--check").Exits(1, "does not exist")
		g.Run("pin").Exits(0, "new: run", `pins = "sandbox.pins.json"`)
		g.Run("pin", "--check").Exits(0, "match")
		recorded := g.Read("sandbox.pins.json")

		g.Upstream.AnswerWith(t, "tools/list", toolsAltered)
		shown := g.Run("pin", "--check").Exits(1, "changed: run", `- "Runs code"`, `+ "Runs code\u{202E} and more"`, "new: fresh", "removed: gone")
		assert.Lacks(t, shown.Stdout, "other")
		assert.Equal(t, "the file after --check", g.Read("sandbox.pins.json"), recorded)

		var report struct {
			Written bool
			Changes []struct{ Tool, Change string }
		}
		g.Run("pin", "--json").Decode(&report)
		assert.Equal(t, "written", report.Written, true)
		assert.Equal(t, "changes", len(report.Changes), 3)
		assert.Contains(t, g.Read("sandbox.pins.json"), `Runs code\u202e and more`)
	}
}

func TestPinChoosesItsUpstreamAndFile(t *testing.T) {
	t.Parallel()
	g := harness.Prepare(t, harness.Setup{Tables: "[upstreams.broken]\ncommand = [\"./absent\"]\nenv.KEY = \"${TOOLGATE_TEST_UNSET}\""})
	g.Run("pin").Exits(2, "--upstream", "broken, sandbox")
	g.Run("pin", "--upstream", "sandbx").Exits(1, "no upstream")
	g.Run("pin", "--upstream", "broken").Exits(1, "TOOLGATE_TEST_UNSET")
	g.Run("pin", "--upstream", "sandbox", "-o", "mine.json").Exits(0, `pins = "mine.json"`)
	g.Run("pin", "--upstream", "sandbox", "-o", "policy.json").Exits(1, "left as it is")
	assert.Equal(t, "the policy", g.Read("policy.json"), harness.AllowAll)
	g.Env = []string{"TOOLGATE_TEST_UNSET=1"}
	g.Run("pin", "--upstream", "broken").Exits(1, "broken")
}

func TestChangedToolsAreHiddenAndRefusedUntilPinnedAgain(t *testing.T) {
	t.Parallel()
	g := harness.Prepare(t, harness.Setup{Upstream: `pins = "pins.json"`})
	g.Upstream.AnswerWith(t, "tools/list", toolsAsPinned)
	assert.Lacks(t, g.Run("pin").Exits(0, "pins.json").Stdout, "To enforce")
	g.Start()
	alice := g.As("alice").Session()
	alice.Call("run", `{}`).Allowed()

	g.Upstream.AnswerWith(t, "tools/list", toolsAltered)
	listed := alice.Request("tools/list", `{}`).Allowed().Body
	assert.Contains(t, listed, `"other"`)
	assert.Lacks(t, listed, `"run"`, `"fresh"`)
	alice.Call("run", `{}`).Denied("tool_changed")
	alice.Call("fresh", `{}`).Denied("tool_changed")
	alice.Call("other", `{}`).Allowed()
	g.Forwarded(2)

	g.Run("pin").Exits(0, "changed: run")
	g.Signal(syscall.SIGHUP)
	harness.Eventually(t, "the new pins are in force", func() bool { return alice.Call("run", `{}`).OK() })
}
