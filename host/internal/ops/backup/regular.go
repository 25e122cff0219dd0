package backup

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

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
