// Package disk writes files that must be whole, even after a power cut.
package disk

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Replace leaves the old content or the new, never a part. Its draft has a fixed
// name, so that crashes leave no more than one behind: one writer at a time.
func Replace(path string, data []byte, mode fs.FileMode) error {
	draft := path + ".next"
	_ = syscall.Unlink(draft) // if it stays, the next line says so
	next, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	defer os.Remove(next.Name())
	_, err = next.Write(data)
	if err := errors.Join(err, next.Chmod(mode), next.Sync(), next.Close()); err != nil {
		return err
	}
	if err := os.Rename(next.Name(), path); err != nil {
		return err
	}
	return SyncFolder(filepath.Dir(path))
}

// Create writes a file that must not exist yet, and leaves none if it fails.
func Create(path string, content io.Reader, mode fs.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

// SyncFolder makes the creation, renaming or removal of a folder's files last.
func SyncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// Free is the room that this process has on the disk of a folder, or -1 if that is not known.
func Free(folder string) int64 {
	var stat syscall.Statfs_t
	if syscall.Statfs(folder, &stat) != nil || stat.Blocks == 0 {
		return -1
	}
	blocks := stat.Bavail
	if os.Geteuid() == 0 {
		blocks = stat.Bfree
	}
	return int64(blocks) * int64(stat.Bsize) //nolint:unconvert // the types differ between systems
}
