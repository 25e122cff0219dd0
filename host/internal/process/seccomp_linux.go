package process

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The filter covers what Landlock does not. It refuses some calls outright, and
// hands to the supervisor those that depend on a path or on a process.

const (
	allow  = unix.SECCOMP_RET_ALLOW
	notify = unix.SECCOMP_RET_USER_NOTIF
	// lastKnownCall is the newest that has been considered here. A later one could be a new way to change a file.
	lastKnownCall = unix.SYS_RSEQ_SLICE_YIELD
	// ARM has calls of its own above all others, for caches and thread storage.
	firstARMCall, lastARMCall = 0x0f0000, 0x0f07ff

	writeFlags = unix.O_WRONLY | unix.O_RDWR | unix.O_CREAT | unix.O_TRUNC
)

// refusedCalls fail with an error that programs take for a feature that is missing.
var refusedCalls = map[unix.Errno][]uint32{
	unix.EOPNOTSUPP: { // an extended attribute can be an access control list
		unix.SYS_SETXATTR, unix.SYS_LSETXATTR, unix.SYS_FSETXATTR, unix.SYS_SETXATTRAT,
		unix.SYS_REMOVEXATTR, unix.SYS_LREMOVEXATTR, unix.SYS_FREMOVEXATTR, unix.SYS_REMOVEXATTRAT, unix.SYS_FILE_SETATTR,
	},
	unix.ENOSYS: {
		unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER, // its operations pass no filter
		unix.SYS_OPEN_TREE, unix.SYS_OPEN_TREE_ATTR, unix.SYS_FSOPEN, unix.SYS_FSMOUNT, // they would give a file another path
	},
}

// refusedIoctls work on a descriptor that is open only for reading.
var refusedIoctls = []uint32{
	unix.TIOCSTI, unix.TIOCLINUX,
	0x40086602, 0x40046602, 0x401c5820, // a file's flags
	0x40087602, 0x40047602, 0x40086604, 0x40046604, // its generation
	0x40806685, 0x800c6613, // verity and encryption
	0x50009401, 0x50009417, 0x5000940e, 0x50009418, 0x5000940f, 0x5000943f, 0x4008941a, // btrfs snapshots and subvolumes
}

type program []unix.SockFilter

func load(offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
}

// argument loads the low half of one, on a little-endian machine.
func argument(i int) program { return program{load(16 + 8*uint32(i))} }

func verdict(v uint32) program { return program{{Code: unix.BPF_RET | unix.BPF_K, K: v}} }

func refuse(errno unix.Errno) program { return verdict(unix.SECCOMP_RET_ERRNO | uint32(errno)) }

// when runs then, which must end in a verdict, if the loaded word passes the test.
func when(test uint16, k uint32, then ...program) program {
	body := slices.Concat(then...)
	return append(program{{Code: unix.BPF_JMP | test | unix.BPF_K, K: k, Jf: uint8(len(body))}}, body...)
}

func whenAny(values []uint32, then program) (p program) {
	for _, value := range values {
		p = append(p, when(unix.BPF_JEQ, value, then)...)
	}
	return p
}

func filter(network bool) program {
	const number, architecture = 0, 4
	p := slices.Concat(
		program{load(architecture), {Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: auditArch, Jt: 1}}, refuse(unix.ENOSYS),
		program{load(number)},
		when(unix.BPF_JGT, lastARMCall, refuse(unix.ENOSYS)),
		when(unix.BPF_JGE, firstARMCall, verdict(allow)),
		when(unix.BPF_JGT, lastKnownCall, refuse(unix.ENOSYS)),
		when(unix.BPF_JEQ, unix.SYS_IOCTL, argument(1), whenAny(refusedIoctls, refuse(unix.EPERM)), verdict(allow)),
		// A lease on a policy would stall the gateway when it reads that.
		whenAny(fcntlCalls, slices.Concat(argument(1), when(unix.BPF_JEQ, unix.F_SETLEASE, refuse(unix.EACCES)), verdict(allow))),
		// A listener of its own would answer in the supervisor's place.
		when(unix.BPF_JEQ, unix.SYS_SECCOMP, argument(1), when(unix.BPF_JSET, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, refuse(unix.EBUSY)), verdict(allow)),
		whenAny(obsoleteCalls, refuse(unix.ENOSYS)),
	)
	for errno, calls := range refusedCalls {
		p = append(p, whenAny(calls, refuse(errno))...)
	}
	if !network {
		local := whenAny([]uint32{unix.AF_UNIX, unix.AF_NETLINK}, verdict(allow))
		p = append(p, whenAny([]uint32{unix.SYS_SOCKET, unix.SYS_SOCKETPAIR}, slices.Concat(argument(0), local, refuse(unix.EACCES)))...)
	}
	calls := supervisedCalls()
	for _, number := range slices.Sorted(maps.Keys(calls)) {
		p = append(p, when(unix.BPF_JEQ, number, calls[number].unless, verdict(notify))...)
	}
	return append(p, verdict(allow)...)
}

// installFilter returns the descriptor on which the supervisor listens.
func installFilter(network bool) (int, error) {
	p := filter(network)
	header := unix.SockFprog{Len: uint16(len(p)), Filter: &p[0]}
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&header)))
	if errno == unix.EBUSY {
		return 0, errors.New("the gateway itself runs under a seccomp supervisor, and a process can have only one")
	} else if errno != 0 {
		return 0, os.NewSyscallError("seccomp", errno)
	}
	return int(listener), nil
}

func checkSeccomp() error {
	action := uint32(notify)
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_GET_ACTION_AVAIL, 0, uintptr(unsafe.Pointer(&action))); errno != 0 {
		return fmt.Errorf("confinement needs seccomp, which this kernel lacks or a system call filter refuses (%w)", errno)
	}
	scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope") // absent without Yama
	if strings.TrimSpace(string(scope)) > "1" {
		return errors.New("confinement needs kernel.yama.ptrace_scope to be at most 1, to read the paths that a server names")
	}
	return nil
}
