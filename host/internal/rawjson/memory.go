package rawjson

import (
	"runtime/debug"
	"sync"
)

// HugeSize is the size from which a copy takes longer than a collection.
const HugeSize = 16 << 20

// Allocate is empty memory for a message. A huge one first has the garbage handed
// back: Go would let a few such copies follow each other before it freed the first.
func Allocate(size int) []byte {
	if size >= HugeSize {
		debug.FreeOSMemory()
	}
	return make([]byte, 0, size)
}

// copying lets one huge message at a time be in memory twice.
var copying sync.Mutex

// BeginCopy waits for the turn to copy a huge message.
func BeginCopy() (end func()) {
	copying.Lock()
	return copying.Unlock
}

// LargeSize is the size from which a copy of a message is worth avoiding.
const LargeSize = 32 << 10
