package process

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// rootKeeps is all that a program run as root keeps of its capabilities: within
// its rules, it can use the files of other users as it could unconfined.
const rootKeeps = 1 << unix.CAP_DAC_OVERRIDE

// restrictSelf confines the launcher's thread, which exec makes the whole process.
func restrictSelf(s *spec) error {
	if err := unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0); err != nil || !s.Confined {
		return err
	}
	if err := errors.Join(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), keepCapabilities(s, rootKeeps)); err != nil {
		return err
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, rulesetFD, 0, 0); errno != 0 {
		return os.NewSyscallError("landlock_restrict_self", errno)
	}
	unix.CloseOnExec(rulesetFD)
	listener, err := installFilter(s.Network)
	if err != nil {
		return err
	}
	return unix.Sendmsg(controlFD, []byte{0}, unix.UnixRights(listener), nil, 0)
}

// keepCapabilities drops all of this thread's capabilities, except those given if the program runs as root.
func keepCapabilities(s *spec, forRoot uint32) error {
	header, sets := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return os.NewSyscallError("capget", err)
	}
	var kept uint32
	if s.User == nil && os.Geteuid() == 0 || s.User != nil && s.User.UID == 0 {
		kept = sets[0].Permitted & forRoot
	}
	sets = [2]unix.CapUserData{{Effective: kept, Permitted: kept}}
	return os.NewSyscallError("capset", unix.Capset(&header, &sets[0]))
}

// awaitLaunch returns once the launcher has become the program. A confined one needs supervise to be run.
func awaitLaunch(launcher *os.File, s *spec) (supervise func(tell func(event)), err error) {
	if !s.Confined {
		return nil, launchError(launcher)
	}
	listener, err := receiveListener(launcher)
	if err == nil {
		err = launchError(launcher)
	}
	return func(tell func(event)) { newSupervisor(listener, s, tell).run() }, err
}

func receiveListener(launcher *os.File) (listener int, err error) {
	socket, err := launcher.SyscallConn()
	if err != nil {
		return 0, err
	}
	text, rights := make([]byte, 1), make([]byte, unix.CmsgSpace(4))
	var n, rightsSize int
	waitErr := socket.Read(func(fd uintptr) bool {
		n, rightsSize, _, _, err = unix.Recvmsg(int(fd), text, rights, unix.MSG_CMSG_CLOEXEC)
		return !errors.Is(err, unix.EAGAIN)
	})
	if err := errors.Join(waitErr, err); err != nil {
		return 0, err
	}
	if messages, _ := unix.ParseSocketControlMessage(rights[:rightsSize]); len(messages) == 1 {
		if fds, err := unix.ParseUnixRights(&messages[0]); err == nil && len(fds) == 1 {
			return fds[0], nil
		}
	}
	if rest := launchError(launcher); rest != nil {
		return 0, errors.New(string(text[:n]) + rest.Error())
	}
	return 0, errors.New("its launcher ended")
}
