package backup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/gofrs/flock"

	"github.com/toolgate-mcp/toolgate/host/internal/disk"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

const (
	lostAndFound = "lost+found"
	// stagingFolder is inside the data folder, which may be a mount point or have a
	// parent that its owner cannot write.
	stagingFolder = ".restoring"
)

// CheckRestored refuses a data folder whose restore was killed or lost power.
func CheckRestored(dataDir string) error {
	if _, err := os.Lstat(filepath.Join(dataDir, stagingFolder)); err == nil {
		return fmt.Errorf("a restore into %s has not finished; if none is running, empty that folder and restore again", dataDir)
	}
	return nil
}

// Restore fills dataDir, which must be empty or absent. If it fails, the folder is as it was.
func Restore(ctx context.Context, file, dataDir string) (_ *Summary, err error) {
	in, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	release, err := claim(dataDir)
	if err != nil {
		return nil, err
	}
	defer func() { release(err != nil) }()
	staging := filepath.Join(dataDir, stagingFolder)
	if err := os.Mkdir(staging, 0o700); err != nil {
		return nil, err
	}
	summary, err := extract(ctx, in, staging)
	if err != nil {
		err = fmt.Errorf("cannot restore %s: %w", file, err)
	} else if summary.Database {
		err = store.MarkRestored(staging)
	}
	if err == nil {
		err = moveUp(staging, dataDir)
	}
	return summary, errors.Join(err, os.RemoveAll(staging), disk.SyncFolder(dataDir))
}

// claim holds an empty data folder against gateways, with the lock that they take.
func claim(dataDir string) (release func(undo bool), err error) {
	info, err := os.Stat(dataDir)
	created := errors.Is(err, fs.ErrNotExist)
	if err == nil && os.Geteuid() == 0 && info.Sys().(*syscall.Stat_t).Uid != 0 {
		return nil, fmt.Errorf("%s belongs to another user, who could not read what root restores; run this as that user", dataDir)
	}
	if err := os.MkdirAll(dataDir, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(dataDir, store.LockFile), flock.SetPermissions(0o600))
	_, noLock := os.Lstat(lock.Path())
	if held, err := lock.TryLock(); err != nil {
		return nil, fmt.Errorf("cannot lock the data folder: %w", err)
	} else if !held {
		return nil, fmt.Errorf("a gateway is using the data folder %s; stop it first", dataDir)
	}
	release = func(undo bool) {
		if undo && noLock != nil {
			os.Remove(lock.Path())
		}
		if undo && created {
			os.Remove(dataDir)
		}
		lock.Close()
	}
	if err := checkEmpty(dataDir); err != nil {
		release(true)
		return nil, err
	}
	return release, nil
}

func checkEmpty(dataDir string) error {
	entries, err := os.ReadDir(dataDir)
	for _, entry := range entries {
		if name := entry.Name(); name != store.LockFile && name != lostAndFound {
			return fmt.Errorf("the data folder %s is not empty: it has %s; move the folder away first", dataDir, name)
		}
	}
	return err
}

func moveUp(staging, dataDir string) error {
	err := filepath.WalkDir(staging, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		return disk.SyncFolder(path)
	})
	if err != nil {
		return err
	}
	entries, err := os.ReadDir(staging)
	for i, entry := range entries {
		if err := os.Rename(filepath.Join(staging, entry.Name()), filepath.Join(dataDir, entry.Name())); err != nil {
			for _, moved := range entries[:i] {
				err = errors.Join(err, os.RemoveAll(filepath.Join(dataDir, moved.Name())))
			}
			return err
		}
	}
	return errors.Join(err, disk.SyncFolder(dataDir))
}
