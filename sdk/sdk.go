// Package sdk holds the source of the plugin SDKs, which "toolgate plugin new"
// writes beside a new plugin so that it builds offline.
package sdk

import (
	"embed"
	"io/fs"
	"strings"
)

// The patterns name sources only, so that no build output ends up in the binary.
//
//go:embed guest/*.go guest/result/*.go guest/internal/*/*.go
//go:embed rust/Cargo.toml rust/src/*.rs rust/examples/*.rs
var sources embed.FS

// Go returns the Go SDK's files by their paths below this folder.
func Go() (map[string][]byte, error) { return read("guest", "") }

// Rust returns the files of the crate toolgate-guest by their paths in it.
func Rust() (map[string][]byte, error) { return read("rust", "rust/") }

func read(root, prefix string) (map[string][]byte, error) {
	files := map[string][]byte{}
	err := fs.WalkDir(sources, root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.HasSuffix(path, "_test.go") {
			files[strings.TrimPrefix(path, prefix)], err = sources.ReadFile(path)
		}
		return err
	})
	return files, err
}
