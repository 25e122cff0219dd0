package guest

import (
	"runtime"
	"strings"
	"unsafe"

	"github.com/toolgate-mcp/toolgate/sdk/guest/internal/abi"
)

//go:wasmexport toolgate_v1_configure
func configure(ptr unsafe.Pointer, size uint32) uint64 {
	if abi.Configure == nil {
		return abi.Output("the plugin has no rule: call guest.Register from init, since main never runs")
	}
	// A copy, because the rule may keep parts of its config.
	if err := abi.Configure(strings.Clone(abi.Input(ptr, size))); err != nil {
		return abi.Output(err.Error())
	}
	if abi.ExportsCheckResult && abi.CheckResult == nil {
		return abi.Output("the plugin imports the result package but does not call result.Register")
	}
	warmUp()
	return 0
}

//go:wasmexport toolgate_v1_check
func check(ptr unsafe.Pointer, size uint32) uint64 {
	return abi.Output(abi.Check(abi.Input(ptr, size)))
}

// These make the allocations of warmUp escape to the heap, which keeps objects with pointers apart.
var (
	ballast        []byte
	pointerBallast []*byte
)

// warmUp does the runtime's first-time work. Every call starts from the memory that configure left,
// so each would otherwise repeat it.
func warmUp() {
	// Leave free heap, and the next collection far off: the host replaces an instance whose memory grew.
	ballast = make([]byte, 512<<10)
	ballast = nil
	runtime.GC()

	growStack(0)
	for size := 8; size <= 512; size += 8 {
		ballast, pointerBallast = make([]byte, size), make([]*byte, size/8)
	}
	Rule(func(call Call) Verdict {
		elements, _ := call.Arguments.Get("list").Elements()
		for range elements {
		}
		members, _ := call.Arguments.Members()
		for range members {
		}
		return Replace(call.Arguments.Get("list"))
	}).Judge(`{"tool":"t","arguments":{"list":["\n"]},"time":"2000-01-01T00:00:00Z","handle":{"id":"h"}}`)
}

//go:noinline
func growStack(i int) byte {
	var frame [16 << 10]byte
	frame[i] = 1
	return frame[i/2]
}
