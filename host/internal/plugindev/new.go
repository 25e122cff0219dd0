// Package plugindev creates, builds and tests the folder of a plugin.
package plugindev

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolgate-mcp/toolgate/sdk"

	"github.com/toolgate-mcp/toolgate/host/internal/disk"
)

// Names in a plugin's folder.
const (
	ModuleFile = "plugin.wasm"
	CasesFile  = "cases.jsonc"
	sdkFolder  = "toolgate-sdk"
)

// Templates end in .tmpl because a go.mod among them could not be embedded.
//
//go:embed all:templates
var templates embed.FS

// Language is one that has an SDK.
type Language struct {
	Name     string
	RuleFile string // the file to edit
	marker   string // a pattern that matches in a plugin's folder
	sdk      func() (map[string][]byte, error)
	compile  compiler
}

// Languages lists them in the order in which Build looks for their sources.
func Languages() []Language {
	return []Language{
		{"go", "main.go", "*.go", sdk.Go, compileGo},
		{"rust", "src/lib.rs", "Cargo.toml", sdk.Rust, compileRust},
	}
}

// New writes a plugin into dir and returns the paths of its files in dir.
// If any of them exists, it writes nothing.
func New(dir string, lang Language) ([]string, error) {
	files, err := lang.files()
	if err != nil {
		return nil, err
	}
	names := slices.Sorted(maps.Keys(files))
	// The module counts too, since the first build would replace it.
	for _, name := range slices.Concat([]string{sdkFolder, ModuleFile}, names) {
		file := filepath.Join(dir, name)
		if _, err := os.Lstat(file); err == nil {
			return nil, fmt.Errorf("%s already exists, so nothing was written; choose a new folder", file)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	for _, name := range names {
		if err := create(filepath.Join(dir, name), files[name]); err != nil {
			return nil, err
		}
	}
	return names, nil
}

func (l Language) files() (map[string][]byte, error) {
	sources, err := l.sdk()
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{}
	for name, content := range sources {
		files[path.Join(sdkFolder, name)] = content
	}
	if files[CasesFile], err = templates.ReadFile("templates/" + CasesFile); err != nil {
		return nil, err
	}
	root := "templates/" + l.Name
	err = fs.WalkDir(templates, root, func(file string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[strings.TrimSuffix(strings.TrimPrefix(file, root+"/"), ".tmpl")], err = templates.ReadFile(file)
		}
		return err
	})
	return files, err
}

func create(name string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	return disk.Create(name, bytes.NewReader(content), 0o644)
}
