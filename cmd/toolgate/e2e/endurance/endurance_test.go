package endurance_test

// A TestEndurance test loads the gateway, and so does not run in parallel with others.

import (
	"flag"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

var fullSize = flag.Bool("long", false, "run the endurance tests at their full size")

func sized(brief, long int) int {
	if *fullSize {
		return long
	}
	return brief
}

// crowd repeats steps in the background, until it is stopped or the test ends.
type crowd struct {
	running sync.WaitGroup
	stopped atomic.Bool
}

func newCrowd(t *testing.T) *crowd {
	c := &crowd{}
	t.Cleanup(c.stop)
	return c
}

func (c *crowd) repeat(workers int, step func()) {
	for range workers {
		c.running.Go(func() {
			for !c.stopped.Load() {
				step()
			}
		})
	}
}

func (c *crowd) stop() {
	c.stopped.Store(true)
	c.running.Wait()
}

// tally counts outcomes by name.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func newTally() *tally { return &tally{counts: map[string]int{}} }

func (y *tally) add(name string) {
	y.mu.Lock()
	defer y.mu.Unlock()
	y.counts[name]++
}

func (y *tally) reached(least int, names ...string) bool {
	y.mu.Lock()
	defer y.mu.Unlock()
	for _, name := range names {
		if y.counts[name] < least {
			return false
		}
	}
	return true
}

func (y *tally) String() string {
	y.mu.Lock()
	defer y.mu.Unlock()
	return fmt.Sprint(y.counts)
}

// staysServed has bob call run, well within his own bounds, until the other grant has met each outcome often enough.
func staysServed(t *testing.T, g *harness.Gateway, other *tally, least int, outcomes ...string) {
	bob, calls := g.As("bob"), 0
	harness.Eventually(t, "the other grant is refused", func() bool { return other.reached(1, outcomes...) })
	harness.Eventually(t, "the other grant has been refused often", func() bool {
		calls++
		arguments := fmt.Sprintf(`{"n":%d}`, calls)
		bob.Call("run", arguments).Allowed(arguments)
		return calls >= sized(20, 300) && other.reached(least, outcomes...)
	})
	t.Logf("bob was served %d times of %[1]d; alice met %v", calls, other)
}

func TestEnduranceOfAFloodingGrant(t *testing.T) {
	g := harness.Serve(t, harness.Setup{Upstream: `isolation = "shared"`, Tables: "[bounds]\nrequests_per_second = 120"})
	alice, outcomes := g.As("alice"), newTally()
	newCrowd(t).repeat(sized(32, 128), func() {
		if a := alice.Call("run", `{}`); a.Status == http.StatusTooManyRequests {
			outcomes.add("429")
		} else if a.OK() {
			outcomes.add("served")
		}
	})
	staysServed(t, g, outcomes, sized(1000, 30000), "429")
}

func TestEnduranceOfAPluginThatRunsIntoItsDeadline(t *testing.T) {
	guests := harness.AssembleGuests(t)
	modules := harness.Files{"sound.wasm": string(guests.Printing)}
	for _, guest := range guests.InCalls {
		if guest.Runaway {
			modules["runaway.wasm"] = string(guest.In["check"])
			break
		}
	}
	g := harness.Serve(t, harness.Setup{
		Files: modules, Tables: harness.GuestTable("runaway", "100ms") + harness.GuestTable("sound", "20s"),
		Policy: harness.DenyExcept(`"run": {"plugins": [{"use": "sound"}]}, "other": {"plugins": [{"use": "runaway"}]}`),
	})
	alice, outcomes, load := g.As("alice"), newTally(), newCrowd(t)
	load.repeat(16, func() { // twice bounds.plugin_instances
		outcomes.add(alice.Call("other", `{}`).Decision.Code)
		time.Sleep(time.Millisecond)
	})
	staysServed(t, g, outcomes, sized(20, 300), "plugin_failed")
	load.stop()
	assert.Lacks(t, fmt.Sprint(g.Upstream.Calls()), `"other"`)
	alice.Call("run", `{}`).Allowed()
}
