package acts

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

// maxWaiting bounds the acts that wait in memory while nothing can be written.
const maxWaiting = 10_000

// Recorder takes a running gateway's acts to its log. It never fails the action
// itself: what cannot be written yet waits in the store's queue, or else in memory.
type Recorder struct {
	Store *store.Store
	Log   *audit.Log

	mu      sync.Mutex
	waiting []audit.Act
}

// Record does not wait for the store.
func (r *Recorder) Record(_ context.Context, act audit.Act) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.waiting) == 0 && r.Log.Err() == nil && r.Log.Note(&act) == nil {
		return nil
	}
	if len(r.waiting) == maxWaiting {
		return errors.New("too many acts are waiting for room on the disk")
	}
	act.Time = time.Now()
	r.waiting = append(r.waiting, act)
	return nil
}

// Flush moves on what waits, here and in the store's queue. Its calls must not overlap.
func (r *Recorder) Flush(ctx context.Context) error {
	drained := Drain(ctx, r.Store, r.Log)
	for act, ok := r.oldest(); ok; act, ok = r.oldest() {
		if r.Log.Err() != nil || r.Log.Note(&act) != nil {
			if err := Post(ctx, r.Store, act); err != nil {
				return errors.Join(drained, fmt.Errorf("an act waits to be recorded: %w", err))
			}
		}
		r.mu.Lock()
		r.waiting = r.waiting[1:]
		r.mu.Unlock()
	}
	return drained
}

func (r *Recorder) oldest() (_ audit.Act, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.waiting) == 0 {
		return audit.Act{}, false
	}
	return r.waiting[0], true
}
