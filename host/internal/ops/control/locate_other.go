//go:build !linux

package control

import (
	"io"
	"os"
	"path/filepath"
)

func announce(string, string) io.Closer { return nil }

// Locate finds nothing, since only Linux has sockets without a file.
func Locate(string, bool) string { return "" }

func shortAlias(folder string) (alias string, release func(), _ error) {
	private, err := os.MkdirTemp("/tmp", "toolgate-")
	if err != nil {
		return "", nil, err
	}
	alias, release = filepath.Join(private, "data"), func() { os.RemoveAll(private) }
	if err := os.Symlink(folder, alias); err != nil {
		release()
		return "", nil, err
	}
	return alias, release, nil
}
