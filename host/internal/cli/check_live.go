package cli

import (
	"context"
	"maps"
	"slices"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/gateway"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

// checkLive compares the named policies with one upstream or, without any,
// each upstream with the policies that the configuration gives it.
func (a *app) checkLive(ctx context.Context, set *gateway.Snapshot, only string, files []string) (problems diag.Problems, err error) {
	cfg, err := config.Load(a.configPath) // the Set's may be expanded already
	if err != nil {
		return nil, err
	}
	if only == "" && len(files) == 0 {
		for _, name := range slices.Sorted(maps.Keys(cfg.Upstreams)) {
			problems = append(problems, a.compareLive(ctx, set, cfg, cfg.Upstreams[name], nil)...)
		}
		return problems, nil
	}
	u, err := upstreamNamed(cfg, only)
	if err != nil {
		return nil, err
	}
	sources := make([]string, len(files))
	for i, file := range files {
		if sources[i], err = checkedSource(file); err != nil {
			return nil, err
		}
	}
	return a.compareLive(ctx, set, cfg, u, sources), nil
}

func (a *app) compareLive(ctx context.Context, set *gateway.Snapshot, cfg *config.Config, u *config.Upstream, sources []string) (problems diag.Problems) {
	tools, err := a.listTools(ctx, cfg, u)
	if err != nil {
		problems.Add(cfg.Position("upstreams", u.Name), "cannot list the tools of upstream %q: %v", u.Name, err)
		return problems
	}
	schemas := map[string]rawjson.Value{}
	for _, tool := range tools {
		schemas[tool.Name] = tool.Definition.Get("inputSchema")
	}
	if len(sources) == 0 {
		sources = cfg.Policies(u.Name)
	}
	for _, source := range sources {
		if loaded, found := set.Load(ctx, source, diag.Position{File: source}); loaded == nil {
			problems = append(problems, found...)
		} else {
			problems = append(problems, loaded.CompareWith(u.Name, schemas)...)
		}
	}
	return problems
}
