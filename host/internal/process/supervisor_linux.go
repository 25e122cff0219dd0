package process

import (
	"bytes"
	"errors"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// supervisor answers the system calls that the filter hands over. A program can
// change its memory after the supervisor has read it, so a call that names a file
// proceeds only where Landlock judges it again. The supervisor makes the others
// itself, on the file that it checked.
type supervisor struct {
	*spec
	listener int
	tell     func(event)
	wrote    time.Time       // when it last told of a write in HOME
	reported map[string]bool // the folders of refused writes
	objects  map[string]int  // descriptors of shared memory, by name
}

func newSupervisor(listener int, s *spec, tell func(event)) *supervisor {
	return &supervisor{spec: s, listener: listener, tell: tell, reported: map[string]bool{}, objects: map[string]int{}}
}

// notification is the kernel's struct seccomp_notif.
type notification struct {
	id           uint64
	thread       uint32
	_            uint32
	number, arch uint32
	_            uint64
	args         [6]uint64
}

type request struct {
	*supervisor
	notification
}

// answer is a call's result, as in the kernel's struct seccomp_notif_resp.
type answer struct {
	value int64
	errno int32
	flags uint32
}

var (
	proceed  = answer{flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
	answered = answer{value: -1} // nothing is left to send
)

// failure is success for a nil error.
func failure(err error) answer {
	if err == nil {
		return answer{}
	}
	errno := unix.EPERM
	errors.As(err, &errno)
	return answer{errno: -int32(errno)}
}

func (s *supervisor) ioctl(command uintptr, argument unsafe.Pointer) unix.Errno {
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(s.listener), command, uintptr(argument))
	return errno
}

// run serves until no program is left. Once the listener is closed, every supervised call fails.
func (s *supervisor) run() {
	runtime.LockOSThread() // for good, since the thread gives up its privileges
	defer unix.Close(s.listener)
	if s.actAsProgram() != nil {
		return
	}
	_ = unix.IoctlSetInt(s.listener, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP) // only faster
	calls := supervisedCalls()
	for r := (&request{supervisor: s}); ; {
		r.notification = notification{}
		if errno := s.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&r.notification)); errno != 0 {
			if errno != unix.EINTR && errno != unix.ENOENT || s.deserted() {
				return
			}
			continue
		}
		if a := calls[r.number].handle(r); a != answered {
			response := struct {
				id uint64
				answer
			}{r.id, a}
			_ = s.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&response)) // the caller may have been killed
		}
	}
}

func (s *supervisor) deserted() bool {
	state := []unix.PollFd{{Fd: int32(s.listener)}}
	_, _ = unix.Poll(state, 0) // on an error, it is asked again
	return state[0].Revents&unix.POLLHUP != 0
}

// actAsProgram gives this thread the program's rights to files. It keeps its real
// ids, so that a program of another user cannot signal it.
func (s *supervisor) actAsProgram() error {
	if u := s.User; u != nil {
		if err := errors.Join(unix.Setgroups(u.Groups), unix.Setfsgid(u.GID), unix.Setfsuid(u.UID)); err != nil {
			return err
		}
		if now, _ := unix.SetfsuidRetUid(u.UID); now != u.UID { // it reports no failure
			return unix.EPERM
		}
	}
	return keepCapabilities(s.spec, rootKeeps|1<<unix.CAP_CHOWN|1<<unix.CAP_FOWNER)
}

func (r *request) int(i int) int { return int(int32(r.args[i])) }

func (r *request) proc(name string) string {
	return "/proc/" + strconv.Itoa(int(r.thread)) + "/" + name
}

// waiting reports whether the caller is still there, and so its id has not passed to another.
func (r *request) waiting() bool {
	return r.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&r.id)) == 0
}

// read copies the caller's memory at argument i, as far as it is mapped.
func (r *request) read(i int, into []byte) ([]byte, error) {
	fd, err := unix.Open(r.proc("mem"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	const untagged = 1<<56 - 1
	n, err := unix.Pread(fd, into, int64(r.args[i]&untagged))
	if err != nil {
		return nil, unix.EFAULT
	}
	return into[:n], nil
}

func (r *request) text(i int) (string, error) {
	var buffer [unix.PathMax]byte
	data, err := r.read(i, buffer[:])
	if err != nil {
		return "", err
	}
	text, _, ended := bytes.Cut(data, []byte{0})
	if !ended {
		return "", unix.ENAMETOOLONG
	}
	return string(text), nil
}

// location is a file as the caller named it.
type location struct {
	dir    int // the caller's descriptor, or AT_FDCWD
	path   string
	follow bool
}

func (r *request) locate(o operand) (l location, err error) {
	l = location{dir: unix.AT_FDCWD, follow: !o.link}
	var flags int
	if o.dir != none {
		l.dir = r.int(o.dir)
	}
	if o.flags != none {
		flags = r.int(o.flags)
		l.follow = flags&unix.AT_SYMLINK_NOFOLLOW == 0
	}
	if o.path == none || r.args[o.path] == 0 {
		if l.dir < 0 {
			err = unix.EBADF
		}
		return l, err
	}
	if l.path, err = r.text(o.path); err == nil && l.path == "" && flags&unix.AT_EMPTY_PATH == 0 {
		err = unix.ENOENT
	}
	return l, err
}

// open returns an O_PATH descriptor, which neither reads nor waits.
func (r *request) open(l location) (int, error) {
	path, flags := l.path, unix.O_PATH|unix.O_CLOEXEC
	if !l.follow && path != "" {
		flags |= unix.O_NOFOLLOW
	}
	for own, name := range ownPaths {
		if rest, found := strings.CutPrefix(path, own); found {
			path = r.proc(name + rest)
		}
	}
	if strings.HasPrefix(path, "/") {
		return unix.Open(path, flags, 0)
	}
	start := "cwd"
	if l.dir != unix.AT_FDCWD {
		start = "fd/" + strconv.Itoa(l.dir)
	}
	dir, err := unix.Open(r.proc(start), unix.O_PATH|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOENT) {
		err = unix.EBADF
	}
	if err != nil || path == "" {
		return dir, err
	}
	defer unix.Close(dir)
	return unix.Openat(dir, path, flags, 0)
}

// ownPaths would otherwise lead to the keeper.
var ownPaths = map[string]string{"/proc/self/": "", "/proc/thread-self/": "", "/dev/fd/": "fd/"}

func realPath(fd int) string {
	path, _ := os.Readlink(pathOf(fd)) // without one, it is beneath nothing
	return path
}

func (s *supervisor) mayWrite(path string) bool {
	return slices.ContainsFunc(s.Writable, func(folder string) bool { return beneath(path, folder) })
}

// give ends the call with a copy of our descriptor as its result, and closes ours.
func (r *request) give(fd, openFlags int) answer {
	defer unix.Close(fd)
	addition := struct {
		id                         uint64
		flags, from, to, openFlags uint32
	}{r.id, unix.SECCOMP_ADDFD_FLAG_SEND, uint32(fd), 0, uint32(openFlags & syscall.O_CLOEXEC)}
	// A signal in the middle of this would end the call with no descriptor.
	var all, before unix.Sigset_t
	for i := range all.Val {
		all.Val[i] = ^all.Val[i]
	}
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &all, &before); err != nil {
		return failure(err)
	}
	defer unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil) //nolint:errcheck // it has just worked
	if errno := r.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&addition)); errno != 0 {
		return failure(errno)
	}
	return answered
}
