package plugins_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func TestHostileGuestsFailOneCallAndOnlyTheOperatorLearnsWhy(t *testing.T) {
	t.Parallel()
	guests := harness.AssembleGuests(t)
	faults := guests.InCalls
	s, tools := harness.Setup{Files: harness.Files{}}, `"run": {}`
	for i, fault := range faults {
		timeout := "20s"
		if fault.Runaway {
			timeout = "30ms"
		}
		for _, hook := range []string{"check", "check_result"} {
			name := fmt.Sprint(hook, i)
			s.Files[name+".wasm"] = string(fault.In[hook])
			s.Tables += harness.GuestTable(name, timeout)
			tools += fmt.Sprintf(`, %q: {"plugins": [{"use": %[1]q}]}`, name)
		}
	}
	s.Policy = harness.DenyExcept(tools)
	g := harness.Serve(t, s)
	alice, bob := g.As("alice"), g.As("bob")
	causes := map[string]string{} // by decision
	for i, fault := range faults {
		for hook, code := range map[string]string{"check": "plugin_failed", "check_result": "result_withheld"} {
			name := fmt.Sprint(hook, i)
			denial := alice.Call(name, `{"text": "unseen"}`).Denied(code)
			assert.Lacks(t, denial.Body, fault.Cause, guests.PanicText, "unseen")
			assert.Contains(t, harness.LinesWith(g.Log(), "plugin "+name+":"), fault.Cause)
			causes[denial.Decision.ID] = fault.Cause
		}
		bob.Call("run", `{}`).Allowed()
	}
	g.Forwarded(2 * len(faults)) // bob's, and those whose results were withheld
	for id, cause := range causes {
		g.Run("audit", "show", id).Exits(0, cause)
	}
}

func TestGuestThatFailsAtLoadIsRefused(t *testing.T) {
	t.Parallel()
	g := harness.Prepare(t, harness.Setup{Tables: harness.GuestTable("bad", "1s"), Policy: harness.DenyExcept(`"run": {"plugins": [{"use": "bad"}]}`)})
	for _, fault := range harness.AssembleGuests(t).AtLoad {
		if fault.Runaway { // each would take the 5 s that loading may; the plugin package has them
			continue
		}
		for _, wasm := range fault.In {
			g.Write(harness.Files{"bad.wasm": string(wasm)})
			g.Run("check").Exits(1, "plugin bad", fault.Cause)
		}
	}
}

func TestPluginsRunInOrderAndPrintUnderTheirNames(t *testing.T) {
	t.Parallel()
	guests := harness.AssembleGuests(t)
	s := harness.Setup{
		Files: harness.Files{"refuser.wasm": string(guests.Refusing)}, Tables: harness.GuestTable("refuser", "20s"),
		Policy: `{"version": "1", "default": "deny", "tools": {
			"run":   {"plugins": [{"use": "second"}, {"use": "first"}]},
			"other": {"plugins": [{"use": "first"}, {"use": "refuser"}, {"use": "second"}]}},
			"all_tools": {"plugins": [{"use": "shared"}]}}`,
	}
	for _, name := range []string{"first", "second", "shared"} {
		s.Files[name+".wasm"] = string(guests.Printing)
		s.Tables += harness.GuestTable(name, "20s")
	}
	g := harness.Serve(t, s)
	g.As("alice").Call("run", `{}`).Allowed()
	g.As("alice").Call("other", `{}`).Denied("plugin_denied", "refuser")
	printed := harness.LinesWith(g.Log(), guests.PanicText)
	order := regexp.MustCompile(`first|second|shared`).FindAllString(printed, -1)
	assert.Equal(t, "the plugins that printed", strings.Join(order, " "), "shared second first shared first")
}

func TestReloadsOfAChangedPluginLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("it reads /proc")
	}
	refusing := string(harness.AssembleGuests(t).Refusing)
	version := func(n int) harness.Files {
		return harness.Files{"changing.wasm": strings.Replace(refusing, "version 000", fmt.Sprintf("version %03d", n), 1)}
	}
	g := harness.Prepare(t, harness.Setup{Files: version(0), Tables: harness.GuestTable("changing", "20s"), Policy: harness.DenyExcept(`"run": {"plugins": [{"use": "changing"}]}`)})
	assert.Must(t, os.Remove(g.Path("data/cache"))) // a cache of its own, rather than the one that tests share
	g.Start()
	alice, reloads := g.As("alice"), 0
	after := func(count int) footprint {
		for range count {
			reloads++
			g.Write(version(reloads))
			g.Signal(syscall.SIGHUP)
			harness.Eventually(t, "the gateway has reloaded", func() bool { return strings.Count(g.Log(), "reloaded") == reloads })
			alice.Call("run", `{}`).Denied("plugin_denied", fmt.Sprintf("version %03d", reloads))
		}
		return footprintOf(g)
	}
	before, now := after(50), after(200) // the first fill the cache and the heap
	t.Logf("before: %+v; after: %+v", before, now)
	if now.residentKiB > before.residentKiB+20<<10 || now.mappings > before.mappings+40 ||
		now.descriptors > before.descriptors+4 || now.cached != before.cached {
		t.Error("the gateway grew")
	}
}

type footprint struct{ residentKiB, mappings, descriptors, cached int }

func footprintOf(g *harness.Gateway) footprint {
	proc := fmt.Sprint("/proc/", g.Process.Process.Pid)
	resident, err := strconv.Atoi(strings.Fields(harness.LinesWith(harness.ReadFile(g.T, proc, "status"), "VmRSS"))[1])
	assert.Must(g.T, err)
	descriptors, err := os.ReadDir(proc + "/fd")
	assert.Must(g.T, err)
	f := footprint{residentKiB: resident, mappings: strings.Count(harness.ReadFile(g.T, proc, "maps"), "\n"), descriptors: len(descriptors)}
	assert.Must(g.T, filepath.WalkDir(g.Path("data/cache"), func(_ string, _ os.DirEntry, err error) error {
		f.cached++
		return err
	}))
	return f
}
