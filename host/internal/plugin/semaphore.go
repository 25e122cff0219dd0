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
}

type share struct {
	held    chan struct{}
	callers int
}

func newSemaphore(count int) *semaphore {
	return &semaphore{all: make(chan struct{}, count), shares: map[string]*share{}}
}

// take waits its turn for a permit, and returns the function that gives it back.
func (s *semaphore) take(ctx context.Context, grant string, timeout time.Duration) (vacate func(), err error) {
	own, deadline := s.join(grant), time.Now().Add(timeout)
	if occupy(ctx, own.held, deadline) {
		if occupy(ctx, s.all, deadline) {
			return func() {
				<-s.all
				<-own.held
				s.part(grant, own)
			}, nil
		}
		<-own.held
	}
	s.part(grant, own)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return nil, fmt.Errorf("no instance came free in %v: bounds.plugin_instances is %d, of which one grant may use %d",
		timeout, cap(s.all), cap(own.held))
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
		own = &share{held: make(chan struct{}, max(1, cap(s.all)/2))}
		s.shares[grant] = own
	}
	own.callers++
	return own
}

func (s *semaphore) part(grant string, own *share) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if own.callers--; own.callers == 0 {
		delete(s.shares, grant)
	}
}
