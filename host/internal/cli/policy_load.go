package cli

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/gate"
	"github.com/toolgate-mcp/toolgate/host/internal/server"
)

func (a *app) loader() *server.Loader {
	return &server.Loader{Path: a.configPath, Log: a.logger(a.stderr, slog.LevelWarn)}
}

// checkedSource is the name under which a Set knows a policy from the command line.
func checkedSource(file string) (string, error) {
	switch {
	case filepath.Ext(file) == ".toml":
		return "", usagef("%s is not a policy; name a configuration with -c", file)
	case strings.HasPrefix(file, config.PresetPrefix):
		return file, nil
	}
	return filepath.Abs(file)
}

// loadNamedPolicy loads a policy from the command line as the gateway would.
func loadNamedPolicy(ctx context.Context, loader *server.Loader, name string) (*gate.Rules, error) {
	source, err := checkedSource(name)
	if err != nil {
		return nil, err
	}
	cfg, err := config.Load(loader.Path)
	if err != nil {
		return nil, err
	}
	set, err := loader.NewSet(cfg)
	if err != nil {
		return nil, err
	}
	r, problems := set.Load(ctx, source, diag.Position{File: name})
	return r, problems.Err()
}

// optionalConfig is as much of the configuration as can be read, for its [plugins].
// The default file may be absent.
func optionalConfig(path string) (cfg *config.Config, broken diag.Problems) {
	cfg, err := config.Load(path)
	if cfg == nil {
		cfg = new(config.Config)
	}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) && path == defaultConfig {
		return cfg, nil
	}
	broken, _ = errors.AsType[diag.Problems](err)
	return cfg, broken
}

// mayUsePlugins is whether a broken configuration matters to a policy, which is nil if it did not load.
func mayUsePlugins(r *gate.Rules) bool { return r == nil || len(r.PluginUses()) > 0 }
