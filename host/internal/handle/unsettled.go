package handle

import (
	"context"
	"sync"
)

// maxUnsettled is far more than can be in flight when a store begins to fail, after which nothing is reserved.
const maxUnsettled = 100_000

// unsettled is the outcomes that the store could not take.
type unsettled struct {
	mu     sync.Mutex
	writes []func(context.Context) error
}

func (u *unsettled) add(writes ...func(context.Context) error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.writes = append(u.writes, writes[:min(len(writes), maxUnsettled-len(u.writes))]...)
}

// Retry records the outcomes that could not be written when their calls ended, so that a
// full disk neither loses a sandbox nor leaves a place taken. Called twice a second, it also keeps the cache fresh.
func (r *Registry) Retry(ctx context.Context) error {
	r.refreshCache(ctx)
	r.unsettled.mu.Lock()
	writes := r.unsettled.writes
	r.unsettled.writes = nil
	r.unsettled.mu.Unlock()
	for i, write := range writes {
		if err := write(ctx); err != nil {
			r.unsettled.add(writes[i:]...)
			return err
		}
	}
	return nil
}
