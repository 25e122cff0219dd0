package config

import (
	"path/filepath"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
)

// Salvage finds the data folder of a file whose syntax is broken, so that status
// can still ask the gateway that serves its last good version. Nothing else is
// set. It is nil if the file cannot be read.
func Salvage(path string) *Config {
	text, err := diag.ReadText(path)
	if err != nil {
		return nil
	}
	setting := struct {
		DataDir string `toml:"data_dir"`
	}{"data"}
	for line := range strings.Lines(string(text)) {
		_, _ = toml.Decode(line, &setting) // most lines are of no interest, and one is broken
	}
	if !filepath.IsAbs(setting.DataDir) {
		setting.DataDir = filepath.Join(filepath.Dir(path), setting.DataDir)
	}
	return &Config{Path: path, DataDir: setting.DataDir}
}
