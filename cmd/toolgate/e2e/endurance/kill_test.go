package endurance_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

const killPolicy = `{"version": "1", "default": "allow",
	"tools": {"brief": {"rate_limit": {"max": 5, "window": 3}}, "hourly": {"rate_limit": "12/hour"}},
	"handles": {"box": {"create": [{"tool": "make", "ids": ["args.name"]}], "use": [{"tool": "run", "id": "args.name"}]}}}`

// attempt is a call as its client saw it. If it was charged, that was between sent and ended.
type attempt struct {
	grant, tool string
	sent, ended time.Time
	ok, cut     bool
}

// attempts are kept by a tag, which is an argument's name so that the audit log has it.
type attempts struct {
	mu    sync.Mutex
	byTag map[string]attempt
	begun atomic.Int64
}

func (all *attempts) call(c harness.Client, grant string) {
	n := all.begun.Add(1)
	tools := []string{"make", "brief", "hourly", "other", "other", "other", "other"}
	tag, a := fmt.Sprint("tag", n), attempt{grant: grant, tool: tools[int(n)%len(tools)], sent: time.Now()}
	got := c.Call(a.tool, fmt.Sprintf(`{"name":%q,%[1]q:true}`, tag))
	a.ended, a.ok, a.cut = time.Now(), got.OK(), got.Err != nil
	if a.cut {
		time.Sleep(20 * time.Millisecond) // the gateway is down
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	all.byTag[tag] = a
}

func TestEnduranceOfKillsUnderLoad(t *testing.T) {
	g := harness.Prepare(t, harness.Setup{Policy: killPolicy, OverHTTP: true, Tables: "[bounds]\nrequests_per_second = 0"})
	all, random, rounds := &attempts{byTag: map[string]attempt{}}, rand.New(rand.NewPCG(1, 2)), sized(5, 100)
	for range rounds {
		g.Start()
		load, enough := newCrowd(t), all.begun.Load()+50+random.Int64N(50)
		for _, grant := range []string{"alice", "bob"} {
			c := g.As(grant)
			load.repeat(4, func() { all.call(c, grant) })
		}
		harness.Eventually(t, "the load is under way", func() bool { return all.begun.Load() >= enough })
		g.Kill()
		load.stop()
	}
	g.Start()
	seen := all.checkRecorded(t, g)
	for _, grant := range []string{"alice", "bob"} {
		checkWindows(t, seen, grant, "brief", 5, 3*time.Second)
		checkWindows(t, seen, grant, "hourly", 12, time.Hour)
	}
	owned := all.checkOwners(t, g)
	g.Run("audit", "verify").Exits(0)
	cut := len(slices.DeleteFunc(slices.Clone(seen), func(a attempt) bool { return !a.cut }))
	t.Logf("%d kills, %d calls; the upstream saw %d, of which a kill cut %d short; %d sandboxes", rounds, len(all.byTag), len(seen), cut, owned)
}

// checkRecorded returns the calls that the upstream saw, each of which must be on record as allowed.
func (all *attempts) checkRecorded(t *testing.T, g *harness.Gateway) (seen []attempt) {
	allowed := map[string]harness.Record{}
	for _, r := range g.Decisions() {
		for _, name := range r.ArgumentNames {
			if r.Decision == "allow" {
				allowed[name] = r
			}
		}
	}
	for _, call := range g.Upstream.Calls() {
		var params struct{ Arguments struct{ Name string } }
		assert.Must(t, json.Unmarshal(call.Params, &params))
		tag := params.Arguments.Name
		if a, r := all.byTag[tag], allowed[tag]; r.ID == "" || r.Grant != a.grant || r.Tool != a.tool {
			t.Errorf("the upstream saw %v, whose record is %+v", call, r)
		}
		delete(allowed, tag) // a call that was sent twice has one record too few
		seen = append(seen, all.byTag[tag])
	}
	return seen
}

// checkWindows fails if more than most calls both began and ended within one window.
func checkWindows(t *testing.T, seen []attempt, grant, tool string, most int, window time.Duration) {
	calls := slices.DeleteFunc(slices.Clone(seen), func(a attempt) bool { return a.grant != grant || a.tool != tool })
	if len(calls) == 0 {
		t.Errorf("no call of %s by %s was forwarded", tool, grant)
	}
	for _, first := range calls {
		held := 0
		for _, a := range calls {
			if !a.sent.Before(first.sent) && a.ended.Sub(first.sent) < window {
				held++
			}
		}
		if held > most {
			t.Fatalf("%s had %d calls of %s in %v, where %d are allowed", grant, held, tool, window, most)
		}
	}
}

// checkOwners tries each sandbox whose creation a client was told of, and returns their number.
func (all *attempts) checkOwners(t *testing.T, g *harness.Gateway) (owned int) {
	owner := map[string]harness.Client{"alice": g.As("alice"), "bob": g.As("bob")}
	stranger := map[string]harness.Client{"alice": owner["bob"], "bob": owner["alice"]}
	for tag, a := range all.byTag {
		if a.tool == "make" && a.ok {
			owned++
			owner[a.grant].Call("run", fmt.Sprintf(`{"name":%q}`, tag)).Allowed()
			stranger[a.grant].Call("run", fmt.Sprintf(`{"name":%q}`, tag)).Denied("not_owner")
		}
	}
	if owned == 0 {
		t.Error("no sandbox was created")
	}
	return owned
}
