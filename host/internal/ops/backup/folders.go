package backup

import (
	"archive/tar"
	"context"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/process"
)

// Agents fill the servers' own folders, so nothing in one may fail a backup or lead out of it.

const (
	// maxPath leaves room for the data folder's own path at a restore.
	maxPath = 2048
	// maxInflation is how much more than its space on disk a folder may take in the
	// archive, through holes and hard links.
	maxInflation = 1 << 30

	npmCache = ".npm"
	npxCache = npmCache + "/_npx"
)

// caches are relative to HOME, which is home in a server's folder, or that folder itself.
var caches = []string{".cache", ".local/share/uv/python"}

// folderDepth is how many names a path has beneath the folder of all servers' folders, or -1. A server's own has 2.
func folderDepth(name string) int {
	if top, _, _ := strings.Cut(name, "/"); top != process.Folders {
		return -1
	}
	return strings.Count(name, "/")
}

// folderWriter copies one server's folder.
type folderWriter struct {
	*writer
	top       string
	inflation int64
	linked    map[uint64]bool // the inodes with several names that have been copied
}

func (w *writer) addFolder(ctx context.Context, top string) error {
	f := &folderWriter{writer: w, top: top, linked: map[uint64]bool{}}
	return f.addEntries(ctx, w.root, top, "")
}

// leaveOut reports a path, unless it has only vanished.
func (f *folderWriter) leaveOut(inner string, cause error) error {
	if !os.IsNotExist(cause) {
		f.LeftOut = append(f.LeftOut, strings.ToValidUTF8(path.Join(f.top, inner), "\uFFFD"))
	}
	return nil
}

// list opens a folder as a root of its own, so that no link leads out of it.
func list(parent *os.Root, name string) (*os.Root, []string, error) {
	root, err := parent.OpenRoot(name + "/.") // the dot keeps a FIFO from being opened
	if err != nil {
		return nil, nil, err
	}
	var names []string
	folder, err := root.Open(".")
	if err == nil {
		names, err = folder.Readdirnames(-1)
		folder.Close()
	}
	if err != nil {
		root.Close()
		return nil, nil, err
	}
	slices.Sort(names)
	return root, names, nil
}

// addEntries copies what is in the folder name of parent, whose path in the server's folder is inner.
func (f *folderWriter) addEntries(ctx context.Context, parent *os.Root, name, inner string) error {
	root, names, err := list(parent, name)
	if err != nil {
		return f.leaveOut(inner, err)
	}
	defer root.Close()
	for _, name := range names {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		if inner := path.Join(inner, name); !isCache(root, name, inner) {
			if err := f.addEntry(ctx, root, name, inner); err != nil {
				return err
			}
		}
	}
	return nil
}

func isCache(parent *os.Root, name, inner string) bool {
	if inner == "tmp" {
		return true
	}
	inner = strings.TrimPrefix(inner, "home/")
	switch path.Dir(inner) {
	case npmCache:
		return inner != npxCache
	case npxCache:
		return !holdsData(parent, name)
	}
	return slices.Contains(caches, inner)
}

// holdsData reports whether a package that npx installed has written beside its own code, as
// server-memory does. All of it is then kept, or npx would install afresh and delete the data.
func holdsData(parent *os.Root, install string) bool {
	lock, err := parent.Lstat(install + "/node_modules/.package-lock.json") // the last that npm writes there
	return err == nil && changedSince(parent, install+"/node_modules", lock.ModTime(), 0)
}

func changedSince(parent *os.Root, name string, since time.Time, length int) bool {
	root, names, err := list(parent, name)
	if err != nil {
		return false
	}
	defer root.Close()
	return slices.ContainsFunc(names, func(name string) bool {
		info, err := root.Lstat(name)
		if err != nil || length > maxPath {
			return false
		}
		return info.Mode().IsRegular() && info.ModTime().After(since) || info.IsDir() && changedSince(root, name, since, length+1+len(name))
	})
}

func (f *folderWriter) addEntry(ctx context.Context, parent *os.Root, name, inner string) error {
	header := &tar.Header{Name: dataPrefix + f.top + "/" + inner, Format: tar.FormatPAX}
	info, err := parent.Lstat(name)
	if err != nil || len(header.Name) > maxPath {
		return f.leaveOut(inner, err)
	}
	header.Mode, header.ModTime = int64(info.Mode().Perm()), info.ModTime()
	switch info.Mode().Type() {
	case 0:
		return f.addRegular(parent, name, inner, header)
	case fs.ModeSymlink:
		if header.Linkname, err = parent.Readlink(name); err != nil {
			return f.leaveOut(inner, err)
		}
		header.Typeflag = tar.TypeSymlink
		return f.archive.WriteHeader(header)
	case fs.ModeDir:
		header.Typeflag = tar.TypeDir
		if err := f.archive.WriteHeader(header); err != nil {
			return err
		}
		return f.addEntries(ctx, parent, name, inner)
	}
	return f.leaveOut(inner, nil)
}

func (f *folderWriter) addRegular(parent *os.Root, name, inner string, header *tar.Header) error {
	file, err := openRegular(parent, name)
	if err != nil {
		return f.leaveOut(inner, err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || !f.fits(info) {
		return f.leaveOut(inner, err)
	}
	header.Size = info.Size()
	if err := f.archive.WriteHeader(header); err != nil {
		return err
	}
	f.count(header.Name, header.Size)
	content := &padded{file: file}
	if _, err := io.CopyN(f.archive, content, header.Size); err != nil || !content.short {
		return err
	}
	return f.leaveOut(inner, nil)
}

func (f *folderWriter) fits(info fs.FileInfo) bool {
	stat := info.Sys().(*syscall.Stat_t)
	extra := max(0, info.Size()-stat.Blocks*512)
	if f.linked[stat.Ino] {
		extra = info.Size()
	}
	if extra > maxInflation-f.inflation {
		return false
	}
	if f.inflation += extra; stat.Nlink > 1 {
		f.linked[stat.Ino] = true
	}
	return true
}

// padded goes on with zeros where a file has shrunk, since its size is in the archive already.
type padded struct {
	file  *os.File
	short bool
}

func (p *padded) Read(into []byte) (int, error) {
	if !p.short {
		if n, _ := p.file.Read(into); n > 0 {
			return n, nil
		}
	}
	p.short = true
	clear(into)
	return len(into), nil
}
