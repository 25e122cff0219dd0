package upstreams_test

import (
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

const (
	// wrapperWord, as its first argument, makes the test binary run the rest as an ordinary user:
	// WORD UNIT PROGRAM ARGUMENT…. Unless UNIT is empty, it first filters system calls as that unit does.
	wrapperWord  = "as-ordinary-user"
	ordinaryUser = 65533 // when the tests run as root
	serviceUnit  = harness.Repository + "/cmd/toolgate/packaging/deb/toolgate.service"
)

func init() {
	if len(os.Args) < 4 || os.Args[1] != wrapperWord {
		return
	}
	runtime.LockOSThread()
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	if os.Geteuid() == 0 {
		check(syscall.Setgroups(nil))
		check(syscall.Setgid(ordinaryUser))
		check(syscall.Setuid(ordinaryUser))
	}
	if unit := os.Args[2]; unit != "" {
		filter := serviceFilter(strings.Fields(strings.ReplaceAll(harness.LinesWith(unit, "SystemCallFilter="), "=", " ")))
		check(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
		program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
		if _, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&program))); errno != 0 {
			panic(errno)
		}
	}
	panic(syscall.Exec(os.Args[3], os.Args[3:], os.Environ()))
}

// serviceFilter refuses the calls outside @system-service that could serve to confine or to
// supervise, unless they are allowed by name, and what the unit's Restrict… settings refuse.
func serviceFilter(allowed []string) []unix.SockFilter {
	load := func(offset uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
	}
	test := func(kind uint16, k uint32, skip uint8) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_JMP | kind | unix.BPF_K, K: k, Jf: skip}
	}
	refuse := func(errno unix.Errno) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(errno)}
	}
	allow, filter := unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}, []unix.SockFilter{load(0)}
	for name, call := range map[string]uint32{
		"landlock_create_ruleset": unix.SYS_LANDLOCK_CREATE_RULESET, "landlock_add_rule": unix.SYS_LANDLOCK_ADD_RULE,
		"landlock_restrict_self": unix.SYS_LANDLOCK_RESTRICT_SELF, "seccomp": unix.SYS_SECCOMP,
		"mount": unix.SYS_MOUNT, "umount2": unix.SYS_UMOUNT2, "chroot": unix.SYS_CHROOT, "pivot_root": unix.SYS_PIVOT_ROOT, "open_tree": unix.SYS_OPEN_TREE,
		"unshare": unix.SYS_UNSHARE, "setns": unix.SYS_SETNS, "ptrace": unix.SYS_PTRACE, "pidfd_getfd": unix.SYS_PIDFD_GETFD, "bpf": unix.SYS_BPF,
	} {
		if !slices.Contains(allowed, name) {
			filter = append(filter, test(unix.BPF_JEQ, call, 1), refuse(unix.EPERM))
		}
	}
	const namespaces = unix.CLONE_NEWNS | unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP
	return append(filter,
		test(unix.BPF_JEQ, unix.SYS_CLONE3, 1), refuse(unix.ENOSYS), test(unix.BPF_JEQ, unix.SYS_OPENAT2, 1), refuse(unix.ENOSYS),
		test(unix.BPF_JEQ, unix.SYS_CLONE, 4), load(16), test(unix.BPF_JSET, namespaces, 1), refuse(unix.EPERM), allow,
		test(unix.BPF_JEQ, unix.SYS_SOCKET, 3), load(16), test(unix.BPF_JEQ, unix.AF_NETLINK, 1), refuse(unix.EAFNOSUPPORT), allow)
}
