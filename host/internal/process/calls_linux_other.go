//go:build linux && !amd64 && !arm && !arm64

package process

// auditArch is zero where nobody has listed the system calls, and so nothing is confined.
const auditArch = 0

var fcntlCalls, obsoleteCalls []uint32

func architectureCalls() map[uint32]call { return nil }
