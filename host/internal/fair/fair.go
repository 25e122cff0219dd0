// Package fair shares out what is scarce, so that one grant cannot crowd out the others.
package fair

import (
	"context"
	"sync"
	"time"
)

// Semaphore has a number of permits. One grant may hold or be next in line for half of
// them, or for one, so that its flood delays another grant by no more than that.
type Semaphore struct {
	all chan struct{}

	mu     sync.Mutex
	shares map[string]*Permit // of grants that hold or await a permit
	spare  sync.Pool          // of shares
}

// Permit is the share of one grant.
type Permit struct {
	grant   string
	held    chan struct{}
	callers int
}

// New is a Semaphore with count permits.
func New(count int) *Semaphore {
	s := &Semaphore{all: make(chan struct{}, count), shares: map[string]*Permit{}}
	s.spare.New = func() any { return &Permit{held: make(chan struct{}, max(1, count/2))} }
	return s
}

// Take waits its turn for a permit, which the caller must release. It is nil if
// ctx ends or the deadline passes first. A zero deadline is none.
func (s *Semaphore) Take(ctx context.Context, grant string, deadline time.Time) *Permit {
	own := s.join(grant)
	if occupy(ctx, own.held, deadline) {
		if occupy(ctx, s.all, deadline) {
			return own
		}
		<-own.held
	}
	s.part(own)
	return nil
}

// Release gives a permit back.
func (s *Semaphore) Release(own *Permit) {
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
	var late <-chan time.Time
	if !deadline.IsZero() {
		late = time.After(time.Until(deadline))
	}
	select {
	case semaphore <- struct{}{}:
		return true
	case <-ctx.Done():
	case <-late:
	}
	return false
}

func (s *Semaphore) join(grant string) *Permit {
	s.mu.Lock()
	defer s.mu.Unlock()
	own := s.shares[grant]
	if own == nil {
		own = s.spare.Get().(*Permit)
		own.grant, s.shares[grant] = grant, own
	}
	own.callers++
	return own
}

func (s *Semaphore) part(own *Permit) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if own.callers--; own.callers == 0 {
		delete(s.shares, own.grant)
		s.spare.Put(own)
	}
}
