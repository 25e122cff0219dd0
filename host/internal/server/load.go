package server

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/toolgate-mcp/toolgate/host/internal/admin"
	"github.com/toolgate-mcp/toolgate/host/internal/authn/jwt"
	"github.com/toolgate-mcp/toolgate/host/internal/certs"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/gateway"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/plugin"
	"github.com/toolgate-mcp/toolgate/host/internal/upstream"
)

// Loader reads a configuration with everything that it names. serve and check
// share it.
type Loader struct {
	Path string
	Log  *slog.Logger
	// Serving lets it create the data folder, for the cache of compiled plugins.
	Serving bool

	host  *plugin.Host
	named []string // the files of the last configuration that parsed
}

// Load reports every problem at once. The Set is nil if one of them is an error.
func (l *Loader) Load(ctx context.Context) (*gateway.Snapshot, diag.Problems) {
	set, problems := l.loadUsable(ctx, nil)
	if set != nil && problems.Err() != nil {
		set.Release()
		return nil, problems
	}
	return set, problems
}

// loadUsable has no Set only if the configuration itself is wrong. Any other file that
// does not load stays as it is in previous, which may be nil, or closes what uses it.
func (l *Loader) loadUsable(ctx context.Context, previous *gateway.Snapshot) (*gateway.Snapshot, diag.Problems) {
	cfg, err := config.Load(l.Path)
	fatal, _ := errors.AsType[diag.Problems](err) // it has no other kind of error
	if cfg == nil {
		return nil, fatal
	}
	l.named = filesOf(cfg)
	unusableTokens, sharedTokens := grant.Check(cfg.Grants)
	unusableAdminTokens, sharedAdminTokens := admin.Check(cfg)
	fatal = slices.Concat(fatal, cfg.Expand(os.LookupEnv), sharedTokens, sharedAdminTokens)
	problems := slices.Concat(fatal, certs.Check(cfg), unusableTokens, checkKeyFiles(cfg), unusableAdminTokens, cfg.CheckBuffered())
	for _, name := range slices.Sorted(maps.Keys(cfg.Upstreams)) {
		if err := upstream.Check(cfg.Upstreams[name]); err != nil {
			problems.Warn(cfg.Position("upstreams", name, "command"), "upstream %q will not start: %v", name, err)
		}
	}
	set, err := l.NewSet(cfg)
	if err != nil {
		problems.Add(cfg.Position("data_dir"), "%v", err)
		return nil, problems
	}
	if problems = append(problems, set.LoadAll(ctx, previous)...); fatal.Err() != nil {
		set.Release()
		return nil, problems
	}
	problems = append(problems, upstream.Warnings(cfg, set.Sources())...)
	for _, file := range set.Reporting() {
		if l.Serving {
			l.Log.Warn("report mode: calls that the rules would refuse are let through", "policy", file)
		}
	}
	return set, problems
}

// NewSet is a Set for cfg that has loaded nothing yet.
func (l *Loader) NewSet(cfg *config.Config) (_ *gateway.Snapshot, err error) {
	if l.host == nil {
		options := plugin.Options{Instances: cfg.Bounds.PluginInstances, Log: l.Log}
		cache := filepath.Join(cfg.DataDir, "cache")
		if l.Serving {
			if err := os.MkdirAll(cache, 0o700); err != nil {
				return nil, err
			}
		}
		// A check by another user, such as root, must not leave files that the gateway cannot read.
		if info, err := os.Stat(cache); l.Serving || cfg.DataDir != "" && err == nil && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid() {
			options.CacheDir = cache
		}
		l.host = plugin.NewHost(options)
	}
	return gateway.NewSnapshot(cfg, l.host), nil
}

// Close frees the plugins' runtime.
func (l *Loader) Close() {
	if l.host != nil {
		l.host.Close()
	}
}

func checkKeyFiles(cfg *config.Config) (problems diag.Problems) {
	for _, name := range slices.Sorted(maps.Keys(cfg.Identity)) {
		if file := cfg.Identity[name].JWKSFile; file != "" {
			if err := jwt.CheckKeyFile(file); err != nil {
				problems.Add(cfg.Position("identity", name, "jwks_file"), "cannot use the keys in %s: %v", diag.Short(file), err)
			}
		}
	}
	return problems
}
