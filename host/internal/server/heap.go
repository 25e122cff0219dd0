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
	used   atomic.Bool // since the last look
	restAt time.Time   // zero once it has rested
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

// Go lets garbage grow as large as what is live. With the usual few MiB it would collect every
// few hundred calls, so garbage gets extraGarbage more. With large messages it would double
// bounds.buffered, so past roomyHeap, garbage and free pages get the most of leastSlack, an eighth
// of the heap, and half of what a collection must scan. Messages add nothing to the last.
const (
	extraGarbage = 16 << 20
	leastHeap    = 4 << 20 // Go's own, which GOGC multiplies too
	roomyHeap    = 192 << 20
	leastSlack   = 40 << 20 // the runtime's own tables come out of it too
)

// paceCollections moves GOGC and Go's memory limit after each collection. A fixed limit would have
// a gateway that needs more collect without pause. A lower GOMEMLIMIT still holds.
var paceCollections = sync.OnceFunc(func() {
	ceiling, percent := debug.SetMemoryLimit(-1), debug.SetGCPercent(-1)
	needed := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}, {Name: "/gc/scan/total:bytes"}}
	var adjust func(struct{})
	adjust = func(struct{}) {
		metrics.Read(needed)
		live := int64(needed[0].Value.Uint64() + needed[1].Value.Uint64())
		debug.SetGCPercent(percent + int(int64(percent)*extraGarbage/max(live, leastHeap)))
		debug.SetMemoryLimit(min(ceiling, max(roomyHeap, live+max(leastSlack, int64(needed[2].Value.Uint64()/2), live/8))))
		runtime.AddCleanup(new(*byte), adjust, struct{}{}) // garbage from birth, so the next collection runs it
	}
	adjust(struct{}{})
})
