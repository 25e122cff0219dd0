package handle

import (
	"context"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

func TestNamingAHandleReadsNoRecord(t *testing.T) {
	onEachStore(t, func(t *testing.T, empty func() func() *store.Store) {
		w := worldOn(t, empty()(), boxes)
		w.call("a", "make", `{}`, made("x"), "")
		w.call("a", "run", `{"box":"x"}`, "", "")
		w.call("b", "make", `{}`, made("y"), "") // evicts only what it touches
		w.now = w.now.Add(30 * time.Second)
		check(t, w.registry.Retry(t.Context()))
		want := 0
		if w.registry.Store.Shared() {
			w.call("a", "run", `{"box":"x"}`, "", "") // there, any write empties the cache
			want = 2                                  // the version, at the check and at the commit
		}
		ctx := &queryCounter{Context: t.Context()}
		steps, _ := w.policy.Steps(&policy.Input{Tool: "run", Arguments: rawjson.Value(`{"box":"x"}`)})
		ticket, _, err := w.admit(ctx, Caller{GrantID: "a", Upstream: "u"}, steps)
		check(t, err)
		if check(t, ticket.Cancel(ctx)); ctx.queries != want {
			t.Errorf("%d reads, want %d", ctx.queries, want)
		}
		w.call("a", "end", `{"box":"x"}`, "{}", "")
		if c := &w.registry.cache; len(c.names)+len(c.records) > 0 {
			t.Errorf("an ended handle is kept: %v, %v", c.names, c.records)
		}
	})
}

func TestAnotherProcessEndsAHandle(t *testing.T) {
	onEachStore(t, func(t *testing.T, empty func() func() *store.Store) {
		open := empty()
		w, other := worldOn(t, open(), boxes), worldOn(t, open(), boxes)
		w.call("a", "make", `{}`, made("x"), "")
		w.call("a", "run", `{"box":"x"}`, "", "")
		must(other.registry.Release(t.Context(), "x"))
		// Writes of our own, even those that change nothing, must not hide the other's.
		check(t, w.registry.update(t.Context(), func(tx store.Tx) error { return tx.Delete("absent") }))
		check(t, w.registry.update(t.Context(), func(store.Tx) error { return nil }))
		if !w.registry.Store.Shared() {
			w.now = w.now.Add(maxStaleness)
		}
		w.call("a", "run", `{"box":"x"}`, "", policy.NotOwner)
	})
}

func TestAClaimHoldsNothingAndIsCheckedAgain(t *testing.T) {
	for _, next := range []string{"a", "b"} {
		w := newWorld(t)
		claim := func(tool, arguments string) *Claim {
			steps, _ := w.policy.Steps(&policy.Input{Tool: tool, Arguments: rawjson.Value(arguments)})
			before := must(w.registry.Store.Version(t.Context(), space))
			c, denial, err := w.registry.Check(t.Context(), Caller{GrantID: "a", Upstream: "u"}, steps)
			if c == nil || must(w.registry.Store.Version(t.Context(), space)) != before {
				t.Fatal("the check failed or wrote:", denial, err)
			}
			return c
		}
		create := claim("make", `{"name":"demo"}`)
		w.call("a", "make", `{"name":"demo"}`, made("id1"), "")
		use := claim("run", `{"box":"demo"}`)
		if use.Named.IDs[0] != "id1" {
			t.Errorf("named %+v", use.Named)
		}
		w.call("a", "end", `{"box":"demo"}`, "{}", "")
		w.call(next, "make", `{"name":"demo"}`, made("id2"), "")
		for _, c := range []*Claim{create, use} {
			if _, denial, err := c.Commit(t.Context()); denial == nil || len(w.registry.busy.calls) > 0 {
				t.Errorf("after %s took the name, %s was not denied cleanly (%v)", next, c.ticket.parts[0].Rule, err)
			}
		}
	}
}

func BenchmarkUse(b *testing.B) {
	for _, kind := range []string{"sqlite", "redis"} {
		b.Run(kind, func(b *testing.B) {
			w := worldOn(b, stores(b, kind)()(), boxes)
			w.call("a", "make", `{}`, made("x"), "")
			steps, _ := w.policy.Steps(&policy.Input{Tool: "run", Arguments: rawjson.Value(`{"box":"x"}`)})
			for b.ReportAllocs(); b.Loop(); {
				ticket, _, _ := w.admit(b.Context(), Caller{GrantID: "a", Upstream: "u"}, steps)
				_ = ticket.Cancel(b.Context()) // it has nothing to write
			}
		})
	}
}

// queryCounter counts the looks at a context. Redis takes one for each query, and SQLite at least one.
type queryCounter struct {
	context.Context
	queries int
}

func (c *queryCounter) Err() error {
	c.queries++
	return nil
}

func (c *queryCounter) Done() <-chan struct{} {
	c.queries++
	return nil
}
