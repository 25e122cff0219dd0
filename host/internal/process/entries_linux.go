package process

import (
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Landlock judges the calls in this file. The supervisor only names the writes
// that it will refuse, and opens the few things that no rule can describe.

const (
	maxReported   = 20
	wroteInterval = 100 * time.Millisecond
)

func opens(o operand, flagsArgument int) call {
	return call{
		unless: slices.Concat(argument(flagsArgument), when(unix.BPF_JSET, unix.O_PATH, verdict(allow)),
			when(unix.BPF_JSET, writeFlags|unix.O_DIRECTORY, verdict(notify)), verdict(allow)),
		handle: located(o, func(r *request, l location) answer {
			flags := r.int(flagsArgument)
			l.follow = flags&unix.O_NOFOLLOW == 0
			switch {
			case flags&writeFlags == 0:
				return r.openFolder(l, flags)
			case r.isObject(l) && flags&unix.O_RDWR != 0 && flags&(unix.O_NOFOLLOW|unix.O_EXCL) != 0:
				return r.openObject(l.path, flags)
			case filepath.Dir(l.path) == terminals && r.holdsMaster(l.path):
				return r.openTerminal(l.path, flags)
			}
			r.noteWrite(l, flags&unix.O_EXCL == 0, flags&unix.O_CREAT != 0)
			return proceed
		}),
	}
}

func located(o operand, handle func(*request, location) answer) func(*request) answer {
	return func(r *request) answer {
		l, err := r.locate(o)
		if err != nil {
			return proceed
		}
		return handle(r, l)
	}
}

// openFolder lets a program list the folders above a hidden one. A rule for that would hold beneath them too.
func (r *request) openFolder(l location, flags int) answer {
	found, err := r.open(l)
	if err != nil {
		return proceed
	}
	defer unix.Close(found)
	var stat unix.Stat_t
	if unix.Fstat(found, &stat) != nil || !slices.Contains(r.Listable, fileID{uint64(stat.Dev), stat.Ino}) { //nolint:unconvert // its type differs between systems
		return proceed
	}
	fd, err := unix.Open(pathOf(found), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return failure(err)
	}
	return r.give(fd, flags)
}

func creates(o operand) call {
	return call{handle: located(o, func(r *request, l location) answer {
		r.noteWrite(l, l.follow, true)
		return proceed
	})}
}

func removes(o operand) call {
	return call{handle: located(o, func(r *request, l location) answer {
		if _, found := r.objects[l.path]; found {
			return r.unlinkObject(l.path)
		}
		r.noteWrite(l, true, false)
		return proceed
	})}
}

func links(from, to operand) call {
	return call{handle: located(to, func(r *request, l location) answer {
		if source, err := r.locate(from); err == nil && r.isObject(source) && r.isObject(l) {
			return r.linkObject(source.path, l.path)
		}
		r.noteWrite(l, false, true)
		return proceed
	})}
}

func renames(from, to operand) call {
	return call{handle: located(to, func(r *request, l location) answer {
		if source, err := r.locate(from); err == nil {
			r.noteWrite(source, true, false)
		}
		r.noteWrite(l, true, true)
		return proceed
	})}
}

// noteWrite reports a write that will be refused, for a call that changes a file that exists, or makes one, or both.
func (r *request) noteWrite(l location, changes, makes bool) {
	var name string
	fd, err := r.open(l)
	if err != nil && makes {
		l.path, name = filepath.Split(strings.TrimRight(l.path, "/"))
		l.follow, changes = true, true
		fd, err = r.open(l)
	}
	if err != nil {
		return
	}
	defer unix.Close(fd)
	if path := realPath(fd); changes && !r.mayWrite(path) {
		r.report(filepath.Join(path, name))
	} else if r.Folder != "" && beneath(path, Home(r.Folder)) && time.Since(r.wrote) > wroteInterval {
		r.wrote = time.Now()
		r.tell(event{Wrote: true})
	}
}

// report names one refused write for each folder. It leaves out what is no file,
// and Python's bytecode, which every program tries to write and none needs.
func (s *supervisor) report(path string) {
	folder := filepath.Dir(path)
	ignored := !filepath.IsAbs(path) || slices.Contains(devices, path) || beneath(path, "/proc") || beneath(path, terminals) || strings.Contains(path, "/__pycache__")
	if !ignored && !s.reported[folder] && len(s.reported) < maxReported {
		s.reported[folder] = true
		s.tell(event{Refused: path})
	}
}
