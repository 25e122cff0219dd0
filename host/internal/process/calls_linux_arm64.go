package process

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_AARCH64

var (
	fcntlCalls    = []uint32{unix.SYS_FCNTL}
	obsoleteCalls []uint32
)

func architectureCalls() map[uint32]call {
	return map[uint32]call{
		unix.SYS_RENAMEAT: renames(byLinkAt(0, 1), byLinkAt(2, 3)),
		unix.SYS_FCHOWN:   setsOwner(byFD(), 1),
	}
}
