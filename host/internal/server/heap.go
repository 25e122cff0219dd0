package server

import (
	"runtime/debug"
	"sync/atomic"
	"time"
)

// restAfter is how long after the last request the gateway hands its garbage back.
const restAfter = 10 * time.Second

// heap trades memory for CPU while agents are busy, and only then.
type heap struct {
	// ballast spaces out collections: the live heap is a few MiB, so Go would collect every
	// few hundred calls. A larger GOGC would also multiply the cost of large messages. It is
	// never touched, and so not resident; in one piece, Go might have to clear it.
	ballast [16][]byte
	used    atomic.Bool // since the last look
	restAt  time.Time   // zero once it has rested
}

func newHeap() *heap {
	h := new(heap)
	for i := range h.ballast {
		h.ballast[i] = make([]byte, 1<<20)
	}
	return h
}

func (h *heap) noteUse() {
	if !h.used.Load() { // spares the cores a write to share
		h.used.Store(true)
	}
}

func (h *heap) restIfIdle(now time.Time) {
	if h.used.Swap(false) {
		h.restAt = now.Add(restAfter)
	} else if !h.restAt.IsZero() && now.After(h.restAt) {
		h.restAt = time.Time{}
		debug.FreeOSMemory()
	}
}
