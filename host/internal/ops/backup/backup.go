// Package backup copies a data folder to an archive and back.
//
// An archive is a gzipped tar: the manifest, then regular files under data/. In
// the servers' own folders it also has folders and links.
package backup

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/disk"
	"github.com/toolgate-mcp/toolgate/host/internal/ops/control"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

const (
	format       = 1
	manifestName = "toolgate-backup.json"
	dataPrefix   = "data/"
)

type manifest struct {
	Format  int       `json:"format"`
	Created time.Time `json:"created"`
}

// Summary describes an archive.
type Summary struct {
	Created  time.Time `json:"created"`
	Files    int       `json:"files"`
	Bytes    int64     `json:"bytes"`    // before compression
	Database bool      `json:"database"` // it has the embedded store
	LeftOut  []string  `json:"left_out"` // links, special files, and what could not be read in a server's folder
}

func (s *Summary) count(name string, size int64) {
	s.Files++
	s.Bytes += size
	s.Database = s.Database || name == store.DatabaseFile
}

// Create writes a new archive of dataDir, which a gateway may be using.
func Create(ctx context.Context, dataDir, file string) (*Summary, error) {
	if err := checkPlaces(dataDir, file); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dataDir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	out, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("%s exists, and a backup never overwrites; choose another name", file)
	}
	if err != nil {
		return nil, err
	}
	w := &writer{root: root, dataDir: dataDir, scratch: filepath.Dir(file), Summary: Summary{Created: time.Now().UTC().Truncate(time.Second)}}
	if err := errors.Join(w.write(ctx, out), out.Sync(), out.Close(), disk.SyncFolder(w.scratch)); err != nil {
		return nil, errors.Join(err, os.Remove(file))
	}
	return &w.Summary, nil
}

func checkPlaces(dataDir, file string) error {
	data, err := os.Stat(dataDir)
	if err != nil {
		return fmt.Errorf("there is no data folder to back up: %w", err)
	}
	folder, err := filepath.Abs(filepath.Dir(file))
	for ; err == nil && folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if info, err := os.Stat(folder); err == nil && os.SameFile(info, data) {
			return fmt.Errorf("%s is inside the data folder; write the backup somewhere else", file)
		}
	}
	return errors.Join(err, CheckRestored(dataDir))
}

type writer struct {
	Summary
	dataDir, scratch string
	root             *os.Root // of dataDir
	archive          *tar.Writer
}

// write copies in an order that errs on the safe side: an act that moves from the
// store to the log meanwhile is not lost, and each call in the log is in the counters.
func (w *writer) write(ctx context.Context, out io.Writer) error {
	zipped := gzip.NewWriter(out)
	w.archive = tar.NewWriter(zipped)
	text, err := json.Marshal(manifest{format, w.Created})
	if err == nil {
		err = w.put(manifestName, bytes.NewReader(text), int64(len(text)))
	}
	for _, part := range []func(context.Context) error{w.addDatabase, w.addAudit, w.addRest} {
		if err == nil {
			err = part(ctx)
		}
	}
	if err != nil {
		return err
	}
	return errors.Join(w.archive.Close(), zipped.Close())
}

func (w *writer) put(name string, content io.Reader, size int64) error {
	err := w.archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o600, ModTime: w.Created})
	if err == nil {
		_, err = io.CopyN(w.archive, content, size)
	}
	if err != nil {
		return fmt.Errorf("copying %s: %w", name, err)
	}
	return nil
}

func (w *writer) add(ctx context.Context, name string, content io.Reader, size int64) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	w.count(name, size)
	return w.put(dataPrefix+name, content, size)
}

// addFile is consistent for files that are replaced whole, and for the counters'
// journal, whose reader ends at a record that is cut short.
func (w *writer) addFile(ctx context.Context, name string) error {
	file, err := openRegular(w.root, name)
	if err != nil {
		return err
	}
	defer file.Close()
	return w.addWhole(ctx, name, file)
}

func (w *writer) addWhole(ctx context.Context, name string, file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return w.add(ctx, name, file, info.Size())
}

func (w *writer) addRest(ctx context.Context) error {
	return fs.WalkDir(w.root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case folderDepth(name) > 0 && errors.Is(err, fs.ErrNotExist): // it has just been purged
		case err != nil:
			return err
		case folderDepth(name) == 2 && entry.IsDir():
			return cmp.Or(w.addFolder(ctx, name), fs.SkipDir)
		case name == audit.Folder || name == store.DatabaseFile || isTransient(name):
			if entry.IsDir() {
				return fs.SkipDir
			}
		case entry.Type().IsRegular():
			return w.addFile(ctx, name)
		case !entry.IsDir():
			w.LeftOut = append(w.LeftOut, name)
		}
		return nil
	})
}

// isTransient reports whether a path belongs to one run or one machine.
func isTransient(name string) bool {
	if folderDepth(name) >= 0 {
		return false
	}
	top, _, _ := strings.Cut(name, "/")
	return slices.Contains([]string{".lock", ".next"}, path.Ext(name)) || strings.HasPrefix(name, store.DatabaseFile+"-") ||
		slices.Contains([]string{"cache", "url", "admin-url", "status.json", control.SocketFile, control.KeyFile, audit.TurnFile, lostAndFound, stagingFolder}, top)
}

func checkRegular(root *os.Root, name string) error {
	info, err := root.Lstat(name)
	if err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is a link or a special file; a backup needs a regular file there", filepath.Join(root.Name(), name))
	}
	return err
}

// openRegular neither leaves the root nor waits on a FIFO, even if the file is swapped after the check.
func openRegular(root *os.Root, name string) (*os.File, error) {
	if err := checkRegular(root, name); err != nil {
		return nil, err
	}
	return root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}
