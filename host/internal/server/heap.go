package server

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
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
	limitGarbage()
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

// Go lets garbage grow as large as what is live, which would double bounds.buffered.
// Past roomyHeap, garbage and free pages get the most of leastSlack, an eighth of the heap,
// and half of what a collection must scan. Messages add nothing to the last.
const (
	roomyHeap  = 192 << 20
	leastSlack = 40 << 20 // the runtime's own tables come out of it too
)

// limitGarbage moves Go's memory limit after each collection. A fixed one would have a
// gateway that needs more collect without pause. A lower GOMEMLIMIT still holds.
var limitGarbage = sync.OnceFunc(func() {
	ceiling := debug.SetMemoryLimit(-1)
	needed := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}, {Name: "/gc/scan/total:bytes"}}
	var adjust func(struct{})
	adjust = func(struct{}) {
		metrics.Read(needed)
		live := int64(needed[0].Value.Uint64() + needed[1].Value.Uint64())
		debug.SetMemoryLimit(min(ceiling, max(roomyHeap, live+max(leastSlack, int64(needed[2].Value.Uint64()/2), live/8))))
		runtime.AddCleanup(new(*byte), adjust, struct{}{}) // garbage from birth, so the next collection runs it
	}
	adjust(struct{}{})
})
