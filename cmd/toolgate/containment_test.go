package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
)

type hostileGuest struct {
	Cause   string            // part of what the operator is told
	Runaway bool              // only a deadline ends it
	In      map[string][]byte // a module for each place where the fault can be
}

// tinyGuests are assembled by the plugin package's wasmtest.
type tinyGuests struct {
	InCalls, AtLoad    []hostileGuest
	Printing, Refusing []byte
	PanicText          string
}

var guestPrinter = sync.OnceValues(func() (string, error) {
	return goBuild("guests", nil, "../../host/internal/plugin/wasmtest/guests")
})

func assembleGuests(t *testing.T) (guests tinyGuests) {
	out, err := exec.CommandContext(t.Context(), built(t, guestPrinter)).Output()
	must(t, err)
	must(t, json.Unmarshal(out, &guests))
	if len(guests.InCalls) == 0 || len(guests.AtLoad) == 0 {
		t.Fatal("there are no hostile guests")
	}
	return guests
}

// guestTable declares the module NAME.wasm as a plugin.
func guestTable(name, timeout string) string {
	return fmt.Sprintf("[plugins.%s]\nwasm = \"%[1]s.wasm\"\ntimeout = %q\n", name, timeout)
}

func TestHostileGuestsFailOneCallAndOnlyTheOperatorLearnsWhy(t *testing.T) {
	t.Parallel()
	guests := assembleGuests(t)
	faults := guests.InCalls
	s, tools := setup{files: files{}}, `"run": {}`
	for i, fault := range faults {
		timeout := "20s"
		if fault.Runaway {
			timeout = "30ms"
		}
		for _, hook := range []string{"check", "check_result"} {
			name := fmt.Sprint(hook, i)
			s.files[name+".wasm"] = string(fault.In[hook])
			s.tables += guestTable(name, timeout)
			tools += fmt.Sprintf(`, %q: {"plugins": [{"use": %[1]q}]}`, name)
		}
	}
	s.policy = denyExcept(tools)
	g := serve(t, s)
	alice, bob := g.as("alice"), g.as("bob")
	causes := map[string]string{} // by decision
	for i, fault := range faults {
		for hook, code := range map[string]string{"check": "plugin_failed", "check_result": "result_withheld"} {
			name := fmt.Sprint(hook, i)
			denial := alice.call(name, `{"text": "unseen"}`).denied(code)
			lacks(t, denial.body, fault.Cause, guests.PanicText, "unseen")
			contains(t, linesWith(g.log(), "plugin "+name+":"), fault.Cause)
			causes[denial.decision.ID] = fault.Cause
		}
		bob.call("run", `{}`).allowed()
	}
	g.forwarded(2 * len(faults)) // bob's, and those whose results were withheld
	for id, cause := range causes {
		g.run("audit", "show", id).exits(0, cause)
	}
}

func linesWith(text, part string) (found string) {
	for line := range strings.Lines(text) {
		if strings.Contains(line, part) {
			found += line
		}
	}
	return found
}

func TestGuestThatFailsAtLoadIsRefused(t *testing.T) {
	t.Parallel()
	g := prepare(t, setup{tables: guestTable("bad", "1s"), policy: denyExcept(`"run": {"plugins": [{"use": "bad"}]}`)})
	for _, fault := range assembleGuests(t).AtLoad {
		if fault.Runaway { // each would take the 5 s that loading may; the plugin package has them
			continue
		}
		for _, wasm := range fault.In {
			g.write(files{"bad.wasm": string(wasm)})
			g.run("check").exits(1, "plugin bad", fault.Cause)
		}
	}
}

func TestPluginsRunInOrderAndPrintUnderTheirNames(t *testing.T) {
	t.Parallel()
	guests := assembleGuests(t)
	s := setup{
		files: files{"refuser.wasm": string(guests.Refusing)}, tables: guestTable("refuser", "20s"),
		policy: `{"version": "1", "default": "deny", "tools": {
			"run":   {"plugins": [{"use": "second"}, {"use": "first"}]},
			"other": {"plugins": [{"use": "first"}, {"use": "refuser"}, {"use": "second"}]}},
			"all_tools": {"plugins": [{"use": "shared"}]}}`,
	}
	for _, name := range []string{"first", "second", "shared"} {
		s.files[name+".wasm"] = string(guests.Printing)
		s.tables += guestTable(name, "20s")
	}
	g := serve(t, s)
	g.as("alice").call("run", `{}`).allowed()
	g.as("alice").call("other", `{}`).denied("plugin_denied", "refuser")
	printed := linesWith(g.log(), guests.PanicText)
	order := regexp.MustCompile(`first|second|shared`).FindAllString(printed, -1)
	equal(t, "the plugins that printed", strings.Join(order, " "), "shared second first shared first")
}

func TestReloadsOfAChangedPluginLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("it reads /proc")
	}
	refusing := string(assembleGuests(t).Refusing)
	version := func(n int) files {
		return files{"changing.wasm": strings.Replace(refusing, "version 000", fmt.Sprintf("version %03d", n), 1)}
	}
	g := prepare(t, setup{files: version(0), tables: guestTable("changing", "20s"), policy: denyExcept(`"run": {"plugins": [{"use": "changing"}]}`)})
	must(t, os.Remove(g.path("data/cache"))) // a cache of its own, rather than the one that tests share
	g.start()
	alice, reloads := g.as("alice"), 0
	after := func(count int) footprint {
		for range count {
			reloads++
			g.write(version(reloads))
			g.signal(syscall.SIGHUP)
			eventually(t, "the gateway has reloaded", func() bool { return strings.Count(g.log(), "reloaded") == reloads })
			alice.call("run", `{}`).denied("plugin_denied", fmt.Sprintf("version %03d", reloads))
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

func footprintOf(g *gateway) footprint {
	proc := fmt.Sprint("/proc/", g.process.Process.Pid)
	resident, err := strconv.Atoi(strings.Fields(linesWith(readFile(g.t, proc, "status"), "VmRSS"))[1])
	must(g.t, err)
	descriptors, err := os.ReadDir(proc + "/fd")
	must(g.t, err)
	f := footprint{residentKiB: resident, mappings: strings.Count(readFile(g.t, proc, "maps"), "\n"), descriptors: len(descriptors)}
	must(g.t, filepath.WalkDir(g.path("data/cache"), func(_ string, _ os.DirEntry, err error) error {
		f.cached++
		return err
	}))
	return f
}
