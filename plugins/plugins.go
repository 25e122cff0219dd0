// Package plugins holds the bundled plugins as Wasm modules.
//
// The modules are committed because go install runs no generators.
// After changing a plugin or the SDK, run go generate ./plugins.
package plugins

//go:generate go run ./internal/generate

import (
	"bytes"
	"compress/gzip"
	"embed"
	"fmt"
	"io"
	"strings"
)

//go:embed wasm/*.wasm.gz
var modules embed.FS

const suffix = ".wasm.gz"

// Names returns the names of the bundled plugins, sorted.
func Names() []string {
	files, _ := modules.ReadDir("wasm") // the build fails without this folder
	names := make([]string, len(files))
	for i, file := range files {
		names[i] = strings.TrimSuffix(file.Name(), suffix)
	}
	return names
}

// Wasm returns the module of a bundled plugin.
func Wasm(name string) ([]byte, error) {
	compressed, err := modules.ReadFile("wasm/" + name + suffix)
	if err != nil {
		return nil, fmt.Errorf("no bundled plugin is named %q (bundled: %s)", name, strings.Join(Names(), ", "))
	}
	module, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return nil, fmt.Errorf("bundled plugin %s: %w", name, err)
	}
	return io.ReadAll(module)
}
