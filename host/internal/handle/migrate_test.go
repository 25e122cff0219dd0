package handle

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

// formatOne is the records of a handle as a gateway of that format writes them.
func formatOne(id, grant, process, state string) map[string][]byte {
	key := "h/u/box/h-" + id
	return map[string][]byte{
		key: fmt.Appendf(nil, `{"format":1,"id":"h-%s","kind":"box","ids":[%[1]q],"state":%q,"grant":%q,"grant_id":%[3]q,"upstream":"u","process":%q,`+
			`"weights":{"gpus":1},"created":"2026-01-01T00:00:00Z","expires":"2026-01-01T01:01:00+01:00"}`, id, state, grant, process),
		"n/u/box/" + process + "/" + id: []byte(key),
	}
}

func TestFormatOneOpensWhole(t *testing.T) {
	onEachStore(t, func(t *testing.T, empty func() func() *store.Store) {
		w, ctx := worldOn(t, empty()(), roomy), t.Context()
		w.store(formatOne("mine", "a", "", Live))
		for i := range 2 * batch {
			w.store(formatOne(fmt.Sprint(i), "b", "node.1", Live))
		}
		w.store(map[string][]byte{"e/u/box/gone": []byte(`{"format":1,"grant_id":"b","at":"2025-01-01T00:00:00Z"}`)})
		listed := func(want int) {
			t.Helper()
			if got := len(must(w.registry.List(ctx))); got != want {
				t.Fatalf("%d handles, want %d", got, want)
			}
		}
		listed(2*batch + 1)
		w.call("a", "run", `{"box":"mine"}`, "", "")
		w.call("a", "make", `{"gpu":"T4"}`, "", policy.CapacityReached)
		check(t, w.registry.migrate(t.Context())) // a denied call writes nothing
		w.recount()
		listed(2*batch + 1)
		w.call("a", "run", `{"box":"mine"}`, "", "")
		w.call("c", "make", `{"name":"mine"}`, "", policy.NotOwner)
		if !w.registry.Keeps(ctx, "node.1") {
			t.Error("the process lost its handles")
		}
		check(t, w.registry.EndProcesses(ctx, "node."))
		listed(1)
		w.now = w.now.Add(61 * time.Second)
		w.call("a", "make", `{"gpu":"T4"}`, made("new"), "")
		w.recount()
		if w.registry.Store.Shared() && must(w.registry.Store.Get(ctx, space, "e/u/box/gone")) != nil {
			t.Error("an old ending was not swept")
		}
	})
}

func TestAGatewayOfFormatOneCannotSpoilTheTotals(t *testing.T) {
	w := newWorld(t)
	w.store(formatOne("late", "a", "", Creating))
	w.call("b", "make", `{}`, failure, "")

	// It counts a kind by decoding what is under this prefix.
	old := store.Codec[record]{Noun: "handle", Newest: 1, FormatOf: records.FormatOf}
	if _, err := old.DecodeAll(w.registry.Store.List(t.Context(), space, "h/u/box/")); !strings.Contains(fmt.Sprint(err), "use a newer toolgate") {
		t.Fatalf("it can still create: %v", err)
	}

	w.store(formatOne("late", "a", "", Live)) // the outcome of a create that it had under way
	w.call("a", "make", `{}`, made("second"), "")
	w.call("a", "make", `{}`, "", policy.CapacityReached)
	w.call("a", "end", `{"box":"late"}`, "{}", "")
	w.recount()
}
