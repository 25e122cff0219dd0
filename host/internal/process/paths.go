package process

import (
	"iter"
	"os"
	"path/filepath"
	"strings"
)

const maxLinks = 40

// resolve is the real path of an absolute one that need not exist, and of each link on the way.
func resolve(path string) (real string, links []string) {
	real = "/"
	for rest := path; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(real, name)
		target, err := os.Readlink(next)
		if err != nil || len(links) == maxLinks {
			real = next
			continue
		}
		links, rest = append(links, next), target+"/"+rest
		if filepath.IsAbs(target) {
			real = "/"
		}
	}
	return real, links
}

// parents yields the folders above a clean absolute path, the nearest first.
func parents(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for folder := path; folder != "/"; {
			if folder = filepath.Dir(folder); !yield(folder) {
				return
			}
		}
	}
}

// beneath reports whether a clean path is the folder or inside it.
func beneath(path, folder string) bool {
	rest, found := strings.CutPrefix(path, folder)
	return found && (rest == "" || rest[0] == '/' || folder == "/")
}

// mount shows the folder root of a file system at point.
type mount struct{ device, root, point string }

// aliases is a real path, and every other at which a mount shows it or a part of it.
func aliases(path string, table []mount) []string {
	var home mount
	for _, m := range table {
		if beneath(path, m.point) && len(m.point) >= len(home.point) {
			home = m
		}
	}
	inner, all := filepath.Join(home.root, strings.TrimPrefix(path, home.point)), []string{path}
	for _, m := range table {
		switch {
		case m.device != home.device || m == home:
		case beneath(inner, m.root):
			all = append(all, filepath.Join(m.point, strings.TrimPrefix(inner, m.root)))
		case beneath(m.root, inner):
			all = append(all, m.point)
		}
	}
	return all
}
