package schema

import (
	"context"
	"sync"
)

// manyValues is how many a check may have without waiting for its turn. Decoded values
// and the validator's findings take hundreds of times the size of their text.
const manyValues = 1000

// turns lets one check run at a time. An owner has one place in the queue, so that
// its flood delays another's check by at most one of its own.
type turns struct {
	mu      sync.Mutex
	running chan struct{}
	queued  map[string]chan struct{} // by owner; closed when that check has ended
}

func (t *turns) take(ctx context.Context, owner string) (done func(), _ error) {
	leave, err := t.join(ctx, owner)
	if err != nil {
		return nil, err
	}
	select {
	case t.running <- struct{}{}:
		return func() { <-t.running; leave() }, nil
	case <-ctx.Done():
		leave()
		return nil, context.Cause(ctx)
	}
}

func (t *turns) join(ctx context.Context, owner string) (leave func(), _ error) {
	for {
		ahead, leave := t.tryJoin(owner)
		if ahead == nil {
			return leave, nil
		}
		select {
		case <-ahead:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (t *turns) tryJoin(owner string) (ahead <-chan struct{}, leave func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.queued == nil {
		t.running, t.queued = make(chan struct{}, 1), map[string]chan struct{}{}
	}
	if t.queued[owner] != nil {
		return t.queued[owner], nil
	}
	t.queued[owner] = make(chan struct{})
	return nil, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		close(t.queued[owner])
		delete(t.queued, owner)
	}
}
