package process

import (
	"encoding/binary"
	"time"

	"golang.org/x/sys/unix"
)

// Landlock does not judge modes, owners or times, and "chmod 000" on the data
// folder would stop the gateway. These calls work only where the program may write.

func changes(o operand, change func(r *request, fd int, stat *unix.Stat_t) error) call {
	return call{handle: func(r *request) answer {
		l, err := r.locate(o)
		if err != nil {
			return failure(err)
		}
		fd, err := r.open(l)
		if err != nil {
			return failure(err)
		}
		defer unix.Close(fd)
		var stat unix.Stat_t
		if unix.Fstat(fd, &stat) != nil || !r.waiting() {
			return failure(unix.EPERM)
		}
		if path := realPath(fd); !r.mayWrite(path) && !isMemory(fd, &stat) {
			r.report(path)
			return failure(unix.EPERM)
		}
		return failure(change(r, fd, &stat))
	}}
}

// isMemory reports whether a file is nameless and in memory, as shared memory is.
func isMemory(fd int, stat *unix.Stat_t) bool {
	var system unix.Statfs_t
	return stat.Nlink == 0 && unix.Fstatfs(fd, &system) == nil && system.Type == unix.TMPFS_MAGIC
}

func setsMode(o operand, mode int) call {
	return changes(o, func(r *request, fd int, stat *unix.Stat_t) error {
		bits := uint32(r.args[mode]) & 0o7777
		switch stat.Mode & unix.S_IFMT {
		case unix.S_IFLNK:
			return unix.EOPNOTSUPP
		case unix.S_IFREG:
			bits &^= unix.S_ISUID | unix.S_ISGID // whoever ran it would be this user, unconfined
		}
		return unix.Chmod(pathOf(fd), bits)
	})
}

func setsOwner(o operand, user int) call {
	return changes(o, func(r *request, fd int, _ *unix.Stat_t) error {
		return unix.Fchownat(fd, "", r.int(user), r.int(user+1), unix.AT_EMPTY_PATH)
	})
}

// setsTimes is a call that takes two times made of words of that size. Each has
// seconds and then, unless unit is zero, a fraction in that unit.
func setsTimes(o operand, times, size int, unit time.Duration) call {
	words := 2
	if unit == 0 {
		words = 1
	}
	return changes(o, func(r *request, fd int, _ *unix.Stat_t) error {
		if r.args[times] == 0 {
			return unix.UtimesNanoAt(unix.AT_FDCWD, pathOf(fd), nil, 0)
		}
		data, err := r.read(times, make([]byte, 2*words*size))
		if err != nil || len(data) < 2*words*size {
			return unix.EFAULT
		}
		both := make([]unix.Timespec, 2)
		for i := range both {
			setWord(&both[i].Sec, word(data, i*words, size))
			setWord(&both[i].Nsec, word(data, i*words+words-1, size)*int64(unit))
		}
		return unix.UtimesNanoAt(unix.AT_FDCWD, pathOf(fd), both, 0)
	})
}

func word(data []byte, i, size int) int64 {
	if size == 4 {
		return int64(int32(binary.NativeEndian.Uint32(data[4*i:])))
	}
	return int64(binary.NativeEndian.Uint64(data[8*i:]))
}

func setWord[T int32 | int64](field *T, value int64) { *field = T(value) }
