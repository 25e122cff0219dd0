package process

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// executable is still this binary after the file has been replaced.
func executable() (string, error) { return "/proc/self/exe", nil }

// keeperAttributes gives it a session of its own, so that the program has no way to the operator's terminal.
func keeperAttributes(s *spec) *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{Setsid: true}
	if s.Barrier != "" {
		attributes.Unshareflags = syscall.CLONE_NEWNS
	}
	return attributes
}

func launcherAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func prepareKeeper(s *spec) error {
	_ = os.WriteFile("/proc/self/comm", []byte(keeperName), 0) // for ps, which would say "exe"
	if s.Barrier != "" {
		if err := bridge(s.Barrier, s.Folder); err != nil {
			return unreachable(s, err)
		}
	}
	return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
}

// bridge covers a folder that the program could not enter anyway with an empty
// one, and mounts its own folder at the same path in there.
func bridge(barrier, folder string) error {
	fd, err := unix.Open(folder, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err := unix.Mount("tmpfs", barrier, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=0711"); err != nil {
		return err
	}
	defer unix.Umask(unix.Umask(0))
	if err := os.MkdirAll(folder, 0o711); err != nil {
		return err
	}
	return unix.Mount(pathOf(fd), folder, "", unix.MS_BIND, "")
}

// pathOf names the very file that a descriptor holds, whatever has been renamed since.
func pathOf(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// parentOf also takes a thread's id. The parent is 0 for a process that has gone.
func parentOf(pid int) (parent, group int) {
	stat, _ := os.ReadFile(filepath.Join("/proc", strconv.Itoa(pid), "stat"))
	if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > 2 {
		parent, _ = strconv.Atoi(string(fields[1]))
		group, _ = strconv.Atoi(string(fields[2]))
	}
	return parent, group
}

func isDescendant(pid int) bool {
	for self := os.Getpid(); pid > 0; {
		if pid, _ = parentOf(pid); pid == self {
			return true
		}
	}
	return false
}

// signalled is the process groups of the last call of signalTree.
var signalled map[int]bool

// signalTree signals each descendant once. It goes by groups, which no fork can
// outrun, and reports whether it met one that the last call did not.
func signalTree(signal syscall.Signal) (spreading bool) {
	var status unix.Siginfo
	if unix.Waitid(unix.P_ALL, 0, &status, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) == unix.ECHILD {
		return false
	}
	self, targets := os.Getpid(), map[int]bool{}
	for pid, group := range descendants(self) {
		if group == self || group <= 1 {
			targets[pid] = true
		} else {
			targets[-group] = true
		}
	}
	for target := range targets {
		_ = syscall.Kill(target, signal) // it may just have ended
		spreading = spreading || !signalled[target]
	}
	signalled = targets
	return spreading
}

// descendants maps each to its process group.
func descendants(root int) map[int]int {
	children, groups := map[int][]int{}, map[int]int{}
	entries, _ := os.ReadDir("/proc") // the keeper was started through it
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			parent, group := parentOf(pid)
			children[parent], groups[pid] = append(children[parent], pid), group
		}
	}
	found := map[int]int{}
	for queue := children[root]; len(queue) > 0; queue = queue[1:] {
		if _, seen := found[queue[0]]; !seen && queue[0] != root {
			found[queue[0]] = groups[queue[0]]
			queue = append(queue, children[queue[0]]...)
		}
	}
	return found
}

// killOrphans ends what can still be found after a keeper was killed.
func killOrphans(_, program int) { _ = syscall.Kill(-program, syscall.SIGKILL) }

// hasACL reports whether more than its mode decides who can enter a folder.
func hasACL(path string) bool {
	_, err := unix.Getxattr(path, "system.posix_acl_access", nil)
	return err == nil
}
