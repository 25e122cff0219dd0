package approval

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// pollEvery is how often the watcher looks for an expiry, or for a decision that
// another process or replica has made.
const pollEvery = 100 * time.Millisecond

// Await reports whether the query's request id was settled before ctx ended.
func (d *Desk) Await(ctx context.Context, q *Query, id string) bool {
	w, unwatched := d.waiters.join(id)
	defer d.waiters.leave(id, w)
	if unwatched {
		go d.watch(context.WithoutCancel(ctx))
	}
	// A decision from before the join woke nobody.
	if r, err := codec.Decode(d.Store.Get(ctx, space, q.key())); err != nil || d.waiting(r) && r.ID == id {
		select {
		case <-w.settled:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// watch reads the store on behalf of all waiting calls, until there are none.
func (d *Desk) watch(ctx context.Context) {
	for {
		time.Sleep(pollEvery)
		ids := d.waiters.watched() // first, so that the snapshot is newer than each of these requests
		if len(ids) == 0 {
			return
		}
		s, err := d.snapshot(ctx)
		if err != nil {
			continue // the calls wait on, and are denied when their hold ends
		}
		for _, id := range ids {
			if !d.waiting(s.byID[id]) {
				d.waiters.wake(id)
			}
		}
	}
}

// waiters is the calls of this process that wait, by their request's id.
type waiters struct {
	mu       sync.Mutex
	byID     map[string]*wait
	watching bool
}

type wait struct {
	settled chan struct{}
	calls   int
}

// join also reports whether the caller must start the watcher.
func (ws *waiters) join(id string) (_ *wait, unwatched bool) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.byID == nil {
		ws.byID = map[string]*wait{}
	}
	if ws.byID[id] == nil {
		ws.byID[id] = &wait{settled: make(chan struct{})}
	}
	ws.byID[id].calls++
	unwatched, ws.watching = !ws.watching, true
	return ws.byID[id], unwatched
}

func (ws *waiters) leave(id string, w *wait) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if w.calls--; w.calls == 0 && ws.byID[id] == w {
		delete(ws.byID, id)
	}
}

func (ws *waiters) wake(id string) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if w := ws.byID[id]; w != nil {
		close(w.settled)
		delete(ws.byID, id)
	}
}

// watched is the ids that calls wait on. If there are none, the watcher must stop.
func (ws *waiters) watched() []string {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.watching = len(ws.byID) > 0
	return slices.Collect(maps.Keys(ws.byID))
}
