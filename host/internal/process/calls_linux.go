package process

import (
	"maps"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// call is how the supervisor treats one system call.
type call struct {
	unless program // lets through what needs no look
	handle func(*request) answer
}

// none stands for an argument that a call does not have.
const none = -1

// operand says which arguments of a call name a file.
type operand struct {
	dir, path, flags int
	link             bool // it means a link itself
}

func byPath(path int) operand        { return operand{none, path, none, false} }
func byLink(path int) operand        { return operand{none, path, none, true} }
func byFD() operand                  { return operand{0, none, none, false} }
func byPathAt(flags int) operand     { return operand{0, 1, flags, false} }
func byLinkAt(dir, path int) operand { return operand{dir, path, none, true} }

const wordSize = int(unsafe.Sizeof(uintptr(0)))

func supervisedCalls() map[uint32]call {
	calls := map[uint32]call{
		unix.SYS_OPENAT:    opens(byPathAt(none), 2),
		unix.SYS_MKDIRAT:   creates(byLinkAt(0, 1)),
		unix.SYS_SYMLINKAT: creates(byLinkAt(1, 2)),
		unix.SYS_LINKAT:    links(byLinkAt(0, 1), byLinkAt(2, 3)),
		unix.SYS_UNLINKAT:  removes(byLinkAt(0, 1)),
		unix.SYS_RENAMEAT2: renames(byLinkAt(0, 1), byLinkAt(2, 3)),

		unix.SYS_FCHMOD:    setsMode(byFD(), 1),
		unix.SYS_FCHMODAT:  setsMode(byPathAt(none), 2),
		unix.SYS_FCHMODAT2: setsMode(byPathAt(3), 2),
		unix.SYS_FCHOWNAT:  setsOwner(byPathAt(4), 2),
		unix.SYS_UTIMENSAT: setsTimes(byPathAt(3), 2, wordSize, 1),

		unix.SYS_PRLIMIT64:          tunes(0, none, 0),
		unix.SYS_SCHED_SETAFFINITY:  tunes(0, none, 0),
		unix.SYS_SCHED_SETATTR:      tunes(0, none, 0),
		unix.SYS_SCHED_SETPARAM:     tunes(0, none, 0),
		unix.SYS_SCHED_SETSCHEDULER: tunes(0, none, 0),
		unix.SYS_SETPRIORITY:        tunes(1, 0, unix.PRIO_PROCESS),
		unix.SYS_IOPRIO_SET:         tunes(1, 0, 1),
	}
	maps.Copy(calls, architectureCalls())
	return calls
}

// tunes is a call that changes the limits or the scheduling of a process, which
// must be of the same tree. Its argument kind, if any, must say that one process is meant.
func tunes(pid, kind int, oneProcess uint32) call {
	c := call{handle: func(r *request) answer {
		target := r.int(pid)
		if kind != none && uint32(r.args[kind]) != oneProcess || target != 0 && !isDescendant(target) {
			return failure(unix.EPERM)
		}
		return proceed
	}}
	if kind == none {
		c.unless = slices.Concat(argument(pid), when(unix.BPF_JEQ, 0, verdict(allow)))
	}
	return c
}
