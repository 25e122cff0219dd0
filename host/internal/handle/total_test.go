package handle

import (
	"fmt"
	"maps"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// recount works out the totals and indexes from the handles alone, and expects them in the store.
func (w *world) recount() {
	w.t.Helper()
	list := func(prefix string) map[string][]byte {
		return must(w.registry.Store.List(w.t.Context(), space, prefix))
	}
	handles := must(records.DecodeAll(list(recordPrefix), nil))
	want, got := map[string]string{}, map[string]string{}
	counts, gpus := map[string]int{}, map[string]int64{}
	for key, h := range handles {
		for _, scope := range []string{"t/u/box/server", "t/u/box/grant/" + h.GrantID} {
			counts[scope]++
			gpus[scope] += h.Weights["gpus"]
			want[scope] = fmt.Sprint(counts[scope], gpus[scope])
		}
		for _, entry := range h.indexKeys() {
			want[entry] = key
		}
	}
	for scope, t := range must(totals.DecodeAll(list(totalPrefix), nil)) {
		got[scope] = fmt.Sprint(t.Count, t.sum("gpus"))
	}
	for _, index := range []string{expiryPrefix, processPrefix} {
		for entry, key := range list(index) {
			got[entry] = string(key)
		}
	}
	if !maps.Equal(got, want) {
		w.t.Fatalf("stored %v\nbut a recount gives %v", got, want)
	}
	for name, key := range list(namePrefix) {
		if handles[string(key)] == nil {
			w.t.Fatalf("%s names no handle", name)
		}
	}
}

func TestTotalsEqualARecount(t *testing.T) {
	onEachStore(t, func(t *testing.T, empty func() func() *store.Store) {
		for seed, livesIn := range []string{"server", "process"} {
			rules := strings.NewReplacer(`"create"`, `"lives_in": "`+livesIn+`", "create"`, `"max": 3,`, `"max": 7,`, `"max": 2}`, `"max": 4}`, `"max": 1,`, `"max": 5,`).Replace(boxes)
			w := worldOn(t, empty()(), rules)
			random := rand.New(rand.NewPCG(uint64(seed), 1))
			var running []func()
			for range 250 {
				running = w.randomStep(random, running)
				w.recount()
			}
		}
	})
}

// randomStep starts a call, finishes one of those running, or ends handles otherwise.
func (w *world) randomStep(random *rand.Rand, running []func()) []func() {
	ctx := w.t.Context()
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	grant, name := pick("a", "b"), pick("v", "w", "x", "y", "z")
	switch n := random.IntN(20); {
	case n == 0:
		w.now = w.now.Add(time.Duration(random.IntN(70)) * time.Second)
	case n == 1:
		check(w.t, w.registry.EndProcesses(ctx, "node."+grant))
	case n == 2:
		if all := must(w.registry.List(ctx)); len(all) > 0 {
			must(w.registry.Release(ctx, all[0].ID))
		}
	case n < 10 && len(running) > 0:
		i := random.IntN(len(running))
		running[i]()
		return slices.Delete(running, i, i+1)
	default:
		call := &policy.Input{Tool: pick("make", "make", "extend", "end"), Arguments: fmt.Appendf(nil, `{"name":%q,"box":%[1]q,"gpu":"T4","count":%d}`, name, random.IntN(3))}
		steps, _ := w.policy.Steps(call)
		ticket, _, err := w.admit(ctx, Caller{GrantID: grant, Upstream: "u", Process: "node." + grant}, steps)
		check(w.t, err)
		reply := wire.Reply{Result: rawjson.Value(pick(made(pick("x", "id1", "id2")), made("id3"), failure, "")).OrAbsent()}
		if ticket != nil {
			return append(running, func() { check(w.t, ticket.Settle(ctx, call, reply)) })
		}
	}
	return running
}

func TestASumOfWeightsDoesNotWrap(t *testing.T) {
	sum, huge := &total{Weights: map[string]*big.Int{}}, &Handle{Weights: map[string]int64{"gpus": 1 << 53}}
	for range 2048 {
		sum.add(huge, 1)
	}
	if must(totals.Decode(rawjson.Encode(total{format, sum.Count, sum.Weights}), nil)).atMost("gpus", 1<<53) {
		t.Fatal("2^64 fits under a cap")
	}
}
