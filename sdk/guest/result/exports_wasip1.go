package result

import (
	"unsafe"

	"github.com/toolgate-mcp/toolgate/sdk/guest/internal/abi"
)

func init() { abi.ExportsCheckResult = true }

//go:wasmexport toolgate_v1_check_result
func checkResult(ptr unsafe.Pointer, size uint32) uint64 {
	return abi.Output(abi.CheckResult(abi.Input(ptr, size)))
}
