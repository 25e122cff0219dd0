package handle

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// roomy is boxes without the cap for the whole server.
var roomy = strings.Replace(boxes, `{"max": 3, "scope": "server"}`, `{"max": 20000, "scope": "server"}`, 1)

// fill stores n live handles that expire in an hour, spread over 20 grants and
// their processes, and as many endings where there are replicas.
func (w *world) fill(n int) {
	records := map[string][]byte{}
	tx := store.InMemory(records)
	for i := range n {
		h := &Handle{
			ID: fmt.Sprint("h-", i), Kind: "box", IDs: []string{fmt.Sprint("box", i)}, State: Live, Upstream: "u",
			GrantID: fmt.Sprint("g", i%20), Created: w.now, Expires: w.now.Add(time.Hour),
		}
		check(w.t, w.registry.noteEnding(tx, h, fmt.Sprint("ended", i)))
		h.Process = "node." + h.GrantID
		check(w.t, put(tx, h))
	}
	w.store(records)
}

func (w *world) store(records map[string][]byte) {
	for keys := range slices.Chunk(slices.Sorted(maps.Keys(records)), 500) {
		check(w.t, w.registry.Store.Update(w.t.Context(), space, func(tx store.Tx) (err error) {
			for _, key := range keys {
				err = errors.Join(err, tx.Put(key, records[key]))
			}
			return err
		}))
	}
}

func TestCostsDoNotGrowWithTheHandles(t *testing.T) {
	onEachStore(t, func(t *testing.T, empty func() func() *store.Store) {
		costs := func(handles int) map[string]int64 {
			w, ctx, allocations := worldOn(t, empty()(), roomy), t.Context(), map[string]int64{}
			w.fill(handles)
			// Every query and every record that it returns allocates.
			measure := func(name string, operation func()) {
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				operation()
				runtime.ReadMemStats(&after)
				allocations[name] = int64(after.Mallocs - before.Mallocs)
			}
			w.now = w.now.Add(time.Minute) // the endings are old now
			measure("create", func() { w.call("a", "make", `{"name":"one"}`, made("id1"), "") })
			measure("denied create", func() { w.call("g1", "make", `{}`, "", policy.CapacityReached) })
			measure("release", func() { w.call("a", "end", `{"box":"one"}`, "{}", "") })
			measure("Keeps", func() {
				if !w.registry.Keeps(ctx, "node.g1") || w.registry.Keeps(ctx, "node.g") {
					t.Error("Keeps is wrong")
				}
			})
			measure("EndProcesses", func() { check(t, w.registry.EndProcesses(ctx, "node.idle")) })
			w.now = w.now.Add(time.Hour)
			measure("create after all expired", func() { w.call("a", "make", `{}`, made("id2"), "") })
			return allocations
		}
		alike := func(few, many int64) bool { return many <= few+few/10+150 }
		if few, many := costs(100), costs(2000); !maps.EqualFunc(few, many, alike) {
			t.Errorf("allocations with 100 handles: %v\nwith 2,000: %v", few, many)
		}
	})
}

func TestExpiredHandlesFreeTheirPlacesHoweverMany(t *testing.T) {
	w := newWorld(t)
	w.fill(5 * batch)
	w.call("a", "make", `{}`, "", policy.CapacityReached)
	w.now = w.now.Add(time.Hour + 1)
	if w.registry.Keeps(t.Context(), "node.g1") {
		t.Error("expired handles keep their process")
	}
	w.call("a", "make", `{}`, made("x"), "")
}

func TestADeniedCreateWaitsForNoWriter(t *testing.T) {
	onEachStore(t, func(t *testing.T, empty func() func() *store.Store) {
		w := worldOn(t, empty()(), boxes)
		w.fill(3)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		steps, _ := w.policy.Steps(&policy.Input{Tool: "make"})
		check(t, w.registry.Store.Update(ctx, space, func(store.Tx) error {
			_, denial, err := w.admit(ctx, Caller{GrantID: "a", Upstream: "u"}, steps)
			if denial == nil || denial.Code != policy.CapacityReached {
				t.Errorf("got %+v", denial)
			}
			return err
		}))
	})
}

func TestReplicasRecordEveryCreateAndKeepTheCap(t *testing.T) {
	onEachStore(t, func(t *testing.T, empty func() func() *store.Store) {
		open, rules := empty(), strings.Replace(roomy, `{"max": 2}`, `{"max": 150}`, 1)
		var created atomic.Int64
		var agents sync.WaitGroup
		for range 3 {
			w := worldOn(t, open(), rules)
			for range 16 {
				agents.Go(func() {
					call := &policy.Input{Tool: "make"}
					steps, _ := w.policy.Steps(call)
					for {
						ticket, _, err := w.admit(t.Context(), Caller{GrantID: "a", Upstream: "u"}, steps)
						if ticket != nil {
							err = ticket.Settle(t.Context(), call, wire.Reply{Result: rawjson.Value(made(fmt.Sprint(created.Add(1))))})
						}
						if err != nil {
							t.Error(err)
						}
						if ticket == nil {
							return
						}
					}
				})
			}
		}
		agents.Wait()
		w, live := worldOn(t, open(), rules), 0
		for _, h := range must(w.registry.List(t.Context())) {
			if h.State == Live {
				live++
			}
		}
		if created.Load() != 150 || live != 150 {
			t.Errorf("%d were made and %d recorded, want 150", created.Load(), live)
		}
		w.recount()
	})
}

func BenchmarkCreate(b *testing.B) {
	for _, kind := range []string{"sqlite", "redis"} {
		for _, handles := range []int{100, 10_000} {
			b.Run(fmt.Sprint(kind, "/", handles), func(b *testing.B) {
				w := worldOn(b, stores(b, kind)()(), roomy)
				w.fill(handles)
				b.Run("allowed and released", func(b *testing.B) {
					w.t = b
					for b.Loop() {
						w.call("a", "make", `{}`, made("x"), "")
						w.call("a", "end", `{"box":"x"}`, "{}", "")
					}
				})
				b.Run("denied", func(b *testing.B) {
					w.t = b
					for b.Loop() {
						w.call("g1", "make", `{}`, "", policy.CapacityReached)
					}
				})
			})
		}
	}
}
