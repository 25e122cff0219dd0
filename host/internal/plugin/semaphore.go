package plugin

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// semaphore bounds a plugin's instances, or the cores that long calls use, and lets
// one grant hold at most half of them.
type semaphore struct {
	all chan struct{}

	mu     sync.Mutex
	shares map[string]*share // of grants that hold or await a permit
	spare  sync.Pool         // of shares
}

type share struct {
	grant   string
	held    chan struct{}
	callers int
}

func newSemaphore(count int) *semaphore {
	s := &semaphore{all: make(chan struct{}, count), shares: map[string]*share{}}
	s.spare.New = func() any { return &share{held: make(chan struct{}, max(1, count/2))} }
	return s
}

// take waits its turn for a permit, which the caller must release.
func (s *semaphore) take(ctx context.Context, grant string, timeout time.Duration) (*share, error) {
	own, deadline := s.join(grant), time.Now().Add(timeout)
	if occupy(ctx, own.held, deadline) {
		if occupy(ctx, s.all, deadline) {
			return own, nil
		}
		<-own.held
	}
	defer s.part(own)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return nil, fmt.Errorf("no instance came free in %v: bounds.plugin_instances is %d, of which one grant may use %d",
		timeout, cap(s.all), cap(own.held))
}

func (s *semaphore) release(own *share) {
	<-s.all
	<-own.held
	s.part(own)
}

func occupy(ctx context.Context, semaphore chan struct{}, deadline time.Time) bool {
	select {
	case semaphore <- struct{}{}: // spares the usual call a timer
		return true
	default:
	}
	select {
	case semaphore <- struct{}{}:
		return true
	case <-ctx.Done():
	case <-time.After(time.Until(deadline)):
	}
	return false
}

func (s *semaphore) join(grant string) *share {
	s.mu.Lock()
	defer s.mu.Unlock()
	own := s.shares[grant]
	if own == nil {
		own = s.spare.Get().(*share)
		own.grant, s.shares[grant] = grant, own
	}
	own.callers++
	return own
}

func (s *semaphore) part(own *share) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if own.callers--; own.callers == 0 {
		delete(s.shares, own.grant)
		s.spare.Put(own)
	}
}
