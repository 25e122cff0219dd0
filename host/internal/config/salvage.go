package config

import (
	"path/filepath"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
)

// DataDirIn is the data folder that a configuration names, and the configuration's error.
// A broken file is read line by line, so that commands still find the gateway that
// serves its last good version. The folder is empty if the file cannot be read.
func DataDirIn(path string) (string, error) {
	cfg, broken := Load(path)
	if cfg != nil {
		return cfg.DataDir, broken
	}
	text, err := diag.ReadText(path)
	if err != nil {
		return "", broken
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
	return setting.DataDir, broken
}
