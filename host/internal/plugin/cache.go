package plugin

import (
	"os"
	"path/filepath"
	"slices"
	"time"
)

const (
	// cacheFormat names the folder that this version uses. It leaves other folders alone.
	cacheFormat = "v1"
	// maxCached bounds the modules on disk. The least recently loaded go first.
	maxCached = 32
)

// diskCache is a folder with a folder of compiled code for each module that
// has passed validation. The empty diskCache keeps nothing.
type diskCache string

func (c diskCache) dir(digest string) string { return filepath.Join(string(c), cacheFormat, digest) }

// has also marks the entry as recently used.
func (c diskCache) has(digest string) bool {
	now := time.Now()
	return c != "" && os.Chtimes(c.dir(digest), now, now) == nil
}

// add returns the folder for a valid module, or "" if there is none.
func (c diskCache) add(digest string) (string, error) {
	if c == "" {
		return "", nil
	}
	c.makeRoom()
	if err := os.MkdirAll(c.dir(digest), 0o700); err != nil {
		return "", err
	}
	return c.dir(digest), nil
}

// remove may fail, which costs only disk space and compile time.
func (c diskCache) remove(digest string) { _ = os.RemoveAll(c.dir(digest)) }

func (c diskCache) makeRoom() {
	entries, _ := os.ReadDir(c.dir("")) // missing at first
	var infos []os.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			infos = append(infos, info)
		}
	}
	slices.SortFunc(infos, func(a, b os.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, info := range infos[min(len(infos), maxCached-1):] {
		c.remove(info.Name())
	}
}
