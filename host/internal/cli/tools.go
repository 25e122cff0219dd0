package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/process"
	"github.com/toolgate-mcp/toolgate/host/internal/server"
	"github.com/toolgate-mcp/toolgate/host/internal/upstream"
)

// upstreamNamed is the upstream of an --upstream flag, or the only one if that is empty.
func upstreamNamed(cfg *config.Config, name string) (*config.Upstream, error) {
	names := slices.Sorted(maps.Keys(cfg.Upstreams))
	switch {
	case len(names) == 0:
		return nil, fmt.Errorf("%s has no upstream; add an [upstreams.NAME] table", cfg.Path)
	case name == "" && len(names) == 1:
		name = names[0]
	case name == "":
		return nil, usagef("choose with --upstream among: %s", strings.Join(names, ", "))
	case cfg.Upstreams[name] == nil:
		return nil, fmt.Errorf("%s has no upstream %q; it has: %s", cfg.Path, name, strings.Join(names, ", "))
	}
	return cfg.Upstreams[name], nil
}

// listTools starts or reaches an upstream without a gateway, and stops it again.
// It expands the ${VAR}s of that upstream alone, in a copy, so cfg must be unexpanded.
func (a *app) listTools(ctx context.Context, cfg *config.Config, u *config.Upstream) (_ []*upstream.Tool, err error) {
	alone, expanded := *cfg, *u
	expanded.Env, expanded.Headers = maps.Clone(u.Env), maps.Clone(u.Headers)
	alone.Approvals, alone.Store = config.Approvals{}, nil
	alone.Upstreams = map[string]*config.Upstream{u.Name: &expanded}
	if err := alone.Expand(os.LookupEnv).Err(); err != nil {
		return nil, err
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	var scratch string // stands in for the data folder, which may not exist yet or be another user's
	if len(u.Command) > 0 {
		if scratch, err = os.MkdirTemp("", "toolgate-"); err != nil {
			return nil, err
		}
	}
	defer func() { err = errors.Join(err, process.RemoveAll(scratch)) }()
	var log logTail
	pool := server.NewPool(&alone, currentBuild().Version, a.logger(&log, slog.LevelInfo))
	pool.Trial(scratch, cfg, configAt(a.configPath), configAt(defaultConfig))
	listing, err := (&upstream.Route{Pool: pool, Upstream: u.Name}).Tools(ctx, nil, nil)
	pool.Close() // waits for the last of the server's stderr
	if err != nil {
		fmt.Fprint(a.stderr, strings.Join(log.records, ""))
		return nil, err
	}
	return listing.Tools, nil
}

// configAt is as much as can be known of the configuration that is, or will be, at a path.
func configAt(path string) *config.Config {
	cfg, _ := config.Load(path) // its problems are for other commands to report
	if cfg != nil {
		return cfg
	}
	if cfg, _ = config.Parse(path, nil); cfg == nil {
		return &config.Config{}
	}
	if named, _ := config.DataDirIn(filepath.Join(cfg.Dir, filepath.Base(path))); named != "" {
		cfg.DataDir = named
	}
	return cfg
}

// logTail keeps a log's last records, since a server's stderr matters only if it fails.
// A slog handler writes one record at a time.
type logTail struct{ records []string }

func (t *logTail) Write(record []byte) (int, error) {
	const kept = 50
	t.records = append(t.records[max(0, len(t.records)+1-kept):], string(record))
	return len(record), nil
}
