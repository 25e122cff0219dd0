package process

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_ARM

var (
	fcntlCalls    = []uint32{unix.SYS_FCNTL, unix.SYS_FCNTL64}
	obsoleteCalls = []uint32{unix.SYS_CHOWN, unix.SYS_LCHOWN, unix.SYS_FCHOWN} // with 16-bit ids
)

func architectureCalls() map[uint32]call {
	return map[uint32]call{
		unix.SYS_OPEN:             opens(byPath(0), 1),
		unix.SYS_CREAT:            creates(byPath(0)),
		unix.SYS_MKDIR:            creates(byLink(0)),
		unix.SYS_SYMLINK:          creates(byLink(1)),
		unix.SYS_LINK:             links(byLink(0), byLink(1)),
		unix.SYS_UNLINK:           removes(byLink(0)),
		unix.SYS_RMDIR:            removes(byLink(0)),
		unix.SYS_RENAME:           renames(byLink(0), byLink(1)),
		unix.SYS_RENAMEAT:         renames(byLinkAt(0, 1), byLinkAt(2, 3)),
		unix.SYS_CHMOD:            setsMode(byPath(0), 1),
		unix.SYS_CHOWN32:          setsOwner(byPath(0), 1),
		unix.SYS_LCHOWN32:         setsOwner(byLink(0), 1),
		unix.SYS_FCHOWN32:         setsOwner(byFD(), 1),
		unix.SYS_UTIMES:           setsTimes(byPath(0), 1, wordSize, 1000),
		unix.SYS_FUTIMESAT:        setsTimes(byPathAt(none), 2, wordSize, 1000),
		unix.SYS_UTIMENSAT_TIME64: setsTimes(byPathAt(3), 2, 8, 1),
	}
}
