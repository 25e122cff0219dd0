package approval

import (
	"context"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

func TestHeldCallsShareOneWatcher(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, err := store.Scratch()
		f := &fixture{T: t, Desk: &Desk{Store: s, Now: time.Now}}
		f.is(err, nil)
		defer s.Close()
		const held = 1000
		var ids []string
		var woken atomic.Int64
		for i := range held {
			q := question(fmt.Sprint("g", i), `{}`)
			id := f.opens(q)
			ids = append(ids, id)
			go func() {
				if f.Await(t.Context(), q, id) {
					woken.Add(1)
				}
			}()
		}
		// during expects a number of calls to have been woken after act, at the cost of at most so many reads.
		// It counts them by their allocations, which a read for each held call would multiply.
		const allocationsPerRead = 60
		during := func(what string, wantWoken, mostReads int64, act func()) {
			t.Helper()
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			act()
			synctest.Wait()
			runtime.ReadMemStats(&after)
			if reads := int64(after.Mallocs-before.Mallocs) / allocationsPerRead; woken.Load() != wantWoken || reads > mostReads {
				t.Fatalf("%s: %d woken after %d reads; want %d, and at most %d", what, woken.Load(), reads, wantWoken, mostReads)
			}
		}
		time.Sleep(time.Second)
		during("an idle second", 0, 15, func() {
			time.Sleep(time.Second)
			count, err := f.Count(t.Context())
			if f.is(err, nil); count != held {
				t.Fatalf("%d are pending", count)
			}
			f.is(f.Sweep(t.Context()), nil)
		})
		during("a decision here, with no time passing", 1, 5, func() { f.is(f.decide(ids[0], true), nil) })
		_, err = (&Desk{Store: s, Now: time.Now}).Decide(t.Context(), ids[1], false, "operator", "")
		f.is(err, nil)
		during("a decision elsewhere", 2, held+5, func() { time.Sleep(pollEvery) })
		during("expiry", held, int64(expiry/pollEvery), func() { time.Sleep(expiry) })
		during("nobody waits", held, 0, func() { time.Sleep(time.Minute) })
	})
}

func TestAwaitEndsWithItsCallAndSeesAnEarlierDecision(t *testing.T) {
	f, q := newFixture(t), question("g", `{}`)
	id := f.opens(q)
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	if f.Await(ctx, q, id) {
		t.Fatal("settled without a decision")
	}
	f.is(f.decide(id, true), nil)
	if !f.Await(t.Context(), q, id) {
		t.Fatal("the decision was missed")
	}
}
