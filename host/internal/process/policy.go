package process

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// Policy is what a confined program may do, besides reading and using its own folder.
// Paths are absolute. They need not exist, and may lead through links.
type Policy struct {
	Protected
	Write   []string
	Network bool
}

// Protected is what holds for all confined programs alike.
type Protected struct {
	Hidden   []string // not to be read or changed
	ReadOnly []string // not to be changed
	// Shared is where any of them may write. A link in there could be a program's, so none leads to more to write.
	Shared []string
}

// access is a set of things that may be done beneath a path.
type access uint8

const (
	read access = 1 << iota
	write
	connect
)

type fileID struct{ Device, Inode uint64 }

func idOf(info fs.FileInfo) fileID {
	stat := info.Sys().(*syscall.Stat_t)
	return fileID{uint64(stat.Dev), stat.Ino} //nolint:unconvert // its type differs between systems
}

// ruleset is a Policy as the kernel takes it.
type ruleset struct {
	file     *os.File
	granted  map[fileID]access
	writable []string
	listable []fileID
}

// limits is a Protected by real paths: what is withheld at and beneath each.
type limits struct {
	at    map[string]access
	below map[string]access // for each folder, all that is withheld somewhere inside it
	files map[fileID]access // at, by identity, since a hard link is the same file
}

func (p Protected) limits() *limits {
	l := &limits{at: map[string]access{}, below: map[string]access{}, files: map[fileID]access{}}
	table := mounts()
	for _, path := range p.Hidden {
		l.withhold(path, read|write|connect, table)
	}
	for _, path := range p.ReadOnly {
		l.withhold(path, write, table)
	}
	return l
}

// withhold covers the links on the way too, so that none can be pointed elsewhere.
func (l *limits) withhold(path string, a access, table []mount) {
	target, links := resolve(path)
	for _, real := range append(links, target) {
		if info, err := os.Lstat(real); err == nil {
			l.files[idOf(info)] |= a
		}
		for _, alias := range aliases(real, table) {
			l.at[alias] |= a
			for folder := range parents(alias) {
				l.below[folder] |= a
			}
		}
	}
}

// around is what is withheld at a real path or above it.
func (l *limits) around(path string) access {
	a := l.at[path]
	for folder := range parents(path) {
		a |= l.at[folder]
	}
	return a
}

// place is a real path to write beneath. A program's links are not followed to it.
func (p Protected) place(path string, l *limits) (real string, problem error) {
	real, links := resolve(path)
	for _, shared := range p.Shared {
		shared, _ = resolve(shared)
		for _, link := range links {
			if folder := filepath.Dir(link); beneath(folder, shared) && l.below[folder]&write == 0 {
				return "", fmt.Errorf("%s is not writable: it leads through the link %s, which a server could have made; name its target", path, link)
			}
		}
	}
	if l.around(real)&write != 0 {
		return "", fmt.Errorf("%s is not writable: it is among the gateway's own files", path)
	}
	if _, err := os.Lstat(real); err != nil {
		return "", fmt.Errorf("%s is not writable: %w; create it before the server starts", path, err.(*fs.PathError).Err) //nolint:errorlint // as Lstat documents
	}
	return real, nil
}

// Warnings says where the program gets less than Write names.
func (p *Policy) Warnings() (warnings []string) {
	if len(p.Write) == 0 {
		return nil
	}
	l := p.limits()
	for _, path := range p.Write {
		real, problem := p.place(path, l)
		if problem != nil {
			warnings = append(warnings, problem.Error())
		} else if l.below[real]&write != 0 {
			warnings = append(warnings, fmt.Sprintf("%s holds %s, which the gateway loads, so only its other existing entries are writable, and none can be added or removed; keep the two apart", path, l.firstIn(real)))
		}
	}
	return warnings
}

func (l *limits) firstIn(folder string) string {
	var inside []string
	for path := range l.at {
		if beneath(path, folder) {
			inside = append(inside, path)
		}
	}
	return slices.Min(inside)
}

// Exposure finds the running programs that were given access to what is protected now.
type Exposure map[fileID]access

// Exposure goes by identity, as the kernel does: a file that was renamed into place brings its rules along.
func (p Protected) Exposure() Exposure {
	l := p.limits()
	e := Exposure(l.files)
	for folder, a := range l.below {
		if info, err := os.Lstat(folder); err == nil {
			e[idOf(info)] |= a
		}
	}
	return e
}

// Includes reports whether the process can read or change something protected. It never includes an unconfined one.
func (e Exposure) Includes(p *Process) bool {
	for id, withheld := range e {
		if p.granted[id]&withheld&(read|write) != 0 {
			return true
		}
	}
	return false
}

// Advice says what an operator can do about a write to path that was refused.
func (p Protected) Advice(path string) string {
	l := p.limits()
	switch real, _ := resolve(path); {
	case l.around(real)&write != 0:
		return "that is one of the gateway's own files, which no server may change"
	case l.below[filepath.Dir(real)]&write != 0:
		return "nothing can be added to a folder with the gateway's files beneath it; name another in the upstream's `write`, and as its `dir` if it writes where it runs"
	}
	return "if it needs that, add the folder to the upstream's `write`"
}
