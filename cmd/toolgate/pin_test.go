package main

import (
	"syscall"
	"testing"
)

const (
	toolsAsPinned = `{"tools":[{"name":"run","description":"Runs code","inputSchema":{}},{"name":"other","inputSchema":{}},{"name":"gone","inputSchema":{}}]}`
	toolsAltered  = `{"tools":[{"name":"run","description":"Runs code\u202e and more","inputSchema":{}},{"inputSchema":{},"name":"other"},{"name":"fresh","inputSchema":{}}]}`
)

func TestPinRecordsAndCompares(t *testing.T) {
	t.Parallel()
	for _, overHTTP := range []bool{false, true} {
		g := prepare(t, setup{overHTTP: overHTTP})
		g.upstream.answerWith(t, "tools/list", toolsAsPinned)
		g.run("pin", "--check").exits(1, "does not exist")
		g.run("pin").exits(0, "new: run", `pins = "sandbox.pins.json"`)
		g.run("pin", "--check").exits(0, "match")
		recorded := g.read("sandbox.pins.json")

		g.upstream.answerWith(t, "tools/list", toolsAltered)
		shown := g.run("pin", "--check").exits(1, "changed: run", `- "Runs code"`, `+ "Runs code\u{202E} and more"`, "new: fresh", "removed: gone")
		lacks(t, shown.stdout, "other")
		equal(t, "the file after --check", g.read("sandbox.pins.json"), recorded)

		var report struct {
			Written bool
			Changes []struct{ Tool, Change string }
		}
		g.run("pin", "--json").decode(&report)
		equal(t, "written", report.Written, true)
		equal(t, "changes", len(report.Changes), 3)
		contains(t, g.read("sandbox.pins.json"), `Runs code\u202e and more`)
	}
}

func TestPinChoosesItsUpstreamAndFile(t *testing.T) {
	t.Parallel()
	g := prepare(t, setup{tables: "[upstreams.broken]\ncommand = [\"./absent\"]\nenv.KEY = \"${TOOLGATE_TEST_UNSET}\""})
	g.run("pin").exits(2, "--upstream", "broken, sandbox")
	g.run("pin", "--upstream", "sandbx").exits(1, "no upstream")
	g.run("pin", "--upstream", "broken").exits(1, "TOOLGATE_TEST_UNSET")
	g.run("pin", "--upstream", "sandbox", "-o", "mine.json").exits(0, `pins = "mine.json"`)
	g.run("pin", "--upstream", "sandbox", "-o", "policy.json").exits(1, "left as it is")
	equal(t, "the policy", g.read("policy.json"), allowAll)
	g.env = []string{"TOOLGATE_TEST_UNSET=1"}
	g.run("pin", "--upstream", "broken").exits(1, "broken")
}

func TestChangedToolsAreHiddenAndRefusedUntilPinnedAgain(t *testing.T) {
	t.Parallel()
	g := prepare(t, setup{upstream: `pins = "pins.json"`})
	g.upstream.answerWith(t, "tools/list", toolsAsPinned)
	lacks(t, g.run("pin").exits(0, "pins.json").stdout, "To enforce")
	g.start()
	alice := g.as("alice").session()
	alice.call("run", `{}`).allowed()

	g.upstream.answerWith(t, "tools/list", toolsAltered)
	listed := alice.request("tools/list", `{}`).allowed().body
	contains(t, listed, `"other"`)
	lacks(t, listed, `"run"`, `"fresh"`)
	alice.call("run", `{}`).denied("tool_changed")
	alice.call("fresh", `{}`).denied("tool_changed")
	alice.call("other", `{}`).allowed()
	g.forwarded(2)

	g.run("pin").exits(0, "changed: run")
	g.signal(syscall.SIGHUP)
	eventually(t, "the new pins are in force", func() bool { return alice.call("run", `{}`).ok() })
}
