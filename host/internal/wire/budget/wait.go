package budget

import (
	"context"
	"slices"
	"time"
)

const (
	// timeout is how long replies wait for room while no client of their owner reads.
	timeout = 3 * time.Second
	// turnLength is how long a reply that has stopped growing keeps others waiting.
	turnLength = 500 * time.Millisecond
	// Replies arrive side by side until they hold this fraction of the budget.
	sideBySide = 32
)

// await is resize for a reply, which waits.
func (h *Hold) await(ctx context.Context, size int64) error {
	b := h.budget
	for {
		limit := b.limit()
		b.mu.Lock()
		wait, err := h.try(size, limit, time.Now())
		if wait <= 0 {
			b.mu.Unlock()
			return err
		}
		if b.changed == nil {
			b.changed = make(chan struct{})
		}
		changed := b.changed
		b.mu.Unlock()
		select {
		case <-changed:
		case <-time.After(wait):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// try resizes the hold, or fails, or says how long to wait before trying again.
func (h *Hold) try(size, limit int64, now time.Time) (wait time.Duration, _ error) {
	a := h.account
	if size > limit/2 { // waiting cannot help
		return 0, h.resize(size, limit)
	}
	h.grown = time.Time{}
	if h.paced && !h.hasTurn(size-h.size, limit, now) {
		return turnLength / 4, nil
	}
	err := h.resize(size, limit)
	if err == nil {
		h.grown = now
		return 0, nil
	}
	if a.stuck.IsZero() {
		a.stuck = now
	}
	return a.stuck.Add(timeout).Sub(now), err
}

// hasTurn lets an owner's large replies in one after another, as a pipe would. Side
// by side they would all be in memory at once, and could fill the share with parts
// of which none can be finished.
func (h *Hold) hasTurn(more, limit int64, now time.Time) bool {
	a := h.account
	for len(a.line) > 0 && !a.line[0].grown.IsZero() && now.Sub(a.line[0].grown) >= turnLength {
		a.line = slices.Delete(a.line, 0, 1) // its server or its client is slow
		h.budget.wake()
	}
	if !slices.Contains(a.line, h) {
		others := a.paced
		if len(a.line) > 0 {
			others -= a.line[0].size
		}
		if others+more <= limit/sideBySide {
			return true
		}
		a.line = append(a.line, h)
	}
	return a.line[0] == h
}
