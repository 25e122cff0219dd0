package process

import (
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	sharedMemory = "/dev/shm"
	terminals    = "/dev/pts"
	maxObjects   = 1000
)

// isObject reports whether a path is one that sem_open and shm_open use. The keeper
// holds those objects in memory, where no other server can see them.
func (s *supervisor) isObject(l location) bool {
	return filepath.Dir(l.path) == sharedMemory && !s.mayWrite(l.path)
}

func (r *request) openObject(name string, flags int) answer {
	object, found := r.objects[name]
	switch {
	case found && flags&unix.O_CREAT != 0 && flags&unix.O_EXCL != 0:
		return failure(unix.EEXIST)
	case !found && flags&unix.O_CREAT == 0:
		return failure(unix.ENOENT)
	case !found && len(r.objects) >= maxObjects:
		return failure(unix.ENOSPC)
	case !found:
		var err error
		if object, err = unix.MemfdCreate("shm", unix.MFD_CLOEXEC); err != nil {
			return failure(err)
		}
		r.objects[name] = object
	}
	fd, err := unix.Open(pathOf(object), unix.O_RDWR|unix.O_CLOEXEC|unix.O_LARGEFILE|flags&unix.O_TRUNC, 0)
	if err != nil {
		return failure(err)
	}
	return r.give(fd, flags)
}

func (s *supervisor) linkObject(from, to string) answer {
	object, found := s.objects[from]
	_, taken := s.objects[to]
	switch {
	case !found:
		return proceed
	case taken:
		return failure(unix.EEXIST)
	case len(s.objects) >= maxObjects:
		return failure(unix.ENOSPC)
	}
	fd, err := unix.FcntlInt(uintptr(object), unix.F_DUPFD_CLOEXEC, 0)
	if err == nil {
		s.objects[to] = fd
	}
	return failure(err)
}

func (s *supervisor) unlinkObject(name string) answer {
	defer delete(s.objects, name)
	return failure(unix.Close(s.objects[name]))
}

// holdsMaster reports whether the caller made that pseudo-terminal. The others are people's.
func (r *request) holdsMaster(terminal string) bool {
	entries, _ := os.ReadDir(r.proc("fdinfo")) // without them, it holds none
	for _, entry := range entries {
		info, _ := os.ReadFile(r.proc("fdinfo/" + entry.Name()))
		if strings.Contains(string(info), "\ntty-index:\t"+filepath.Base(terminal)+"\n") {
			return true
		}
	}
	return false
}

func (r *request) openTerminal(terminal string, flags int) answer {
	fd, err := unix.Open(filepath.Join(terminals, filepath.Base(terminal)), flags&(unix.O_ACCMODE|unix.O_NONBLOCK)|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return failure(err)
	}
	if !r.holdsMaster(terminal) { // again, now that its number cannot pass to another
		unix.Close(fd)
		return failure(unix.EACCES)
	}
	return r.give(fd, flags)
}
