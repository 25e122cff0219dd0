package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/gateway"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/server"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

func (a *app) checkCommand() *cobra.Command {
	var live bool
	var upstream string
	cmd := &cobra.Command{
		Use:   "check [POLICY...]",
		Short: "Report every problem in the configuration, or in the named policies",
		Long: `Report every problem in the configuration, or in the named policies, and warn of what is
legal but probably wrong. Warnings alone leave the exit status 0.`,
		Example: "  toolgate check --live\n  toolgate check --live --upstream files stricter.json",
		RunE: func(cmd *cobra.Command, policies []string) error {
			if upstream != "" && !live {
				return usagef("--upstream chooses the server for --live; add that flag")
			}
			ctx, loader := cmd.Context(), a.loader()
			defer loader.Close()
			set, problems, err := loadChecked(ctx, loader, policies, live || cmd.Flags().Changed("config"))
			if err != nil {
				return err
			}
			if set != nil {
				problems = append(problems, checkWithGrants(ctx, set, len(policies) == 0, live)...)
			}
			if live && problems.Err() == nil {
				found, err := a.checkLive(ctx, set, upstream, policies)
				if err != nil {
					return err
				}
				problems = append(problems, found...)
			}
			if len(policies) == 0 {
				return a.report(problems, a.configPath)
			}
			return a.report(problems, policies...)
		},
	}
	cmd.Flags().BoolVar(&live, "live", false, "also start or reach the upstreams, and warn of tools and arguments that they lack")
	cmd.Flags().StringVar(&upstream, "upstream", "", "with --live, compare with the upstream of this `NAME` only")
	return cmd
}

// loadChecked loads the named policies or, without any, the whole configuration.
func loadChecked(ctx context.Context, loader *server.Loader, files []string, needsConfig bool) (*gateway.Snapshot, diag.Problems, error) {
	if len(files) > 0 {
		return loadCheckedPolicies(ctx, loader, files, needsConfig)
	}
	set, problems := loader.Load(ctx)
	if set == nil {
		return nil, problems, nil
	}
	for _, source := range set.Config.Policies("") {
		if loaded, _ := set.Load(ctx, source, diag.Position{}); loaded != nil { // its problems are in already
			problems = append(problems, loaded.Lint()...)
		}
	}
	return set, append(problems, grantsWithoutPolicy(set.Config)...), nil
}

func grantsWithoutPolicy(cfg *config.Config) (problems diag.Problems) {
	for _, name := range cfg.GrantOrder {
		if grant := cfg.Grants[name]; grant.Policy == "" && cfg.Upstreams[grant.Upstream].Policy == "" {
			problems.Warn(cfg.Position("grants", name), "grant %q has no policy, so every call is denied; set policy here or on upstream %q", name, grant.Upstream)
		}
	}
	return problems
}

// loadCheckedPolicies uses the configuration, where there is one, for its [plugins].
func loadCheckedPolicies(ctx context.Context, loader *server.Loader, files []string, needsConfig bool) (_ *gateway.Snapshot, problems diag.Problems, err error) {
	if cfg, err := config.Load(loader.Path); cfg == nil && needsConfig {
		return nil, nil, err
	}
	cfg, broken := optionalConfig(loader.Path)
	set, err := loader.NewSet(cfg)
	if err != nil {
		return nil, nil, err
	}
	for _, file := range files {
		source, err := checkedSource(file)
		if err != nil {
			return nil, nil, err
		}
		loaded, found := set.Load(ctx, source, diag.Position{File: file})
		if mayUsePlugins(loaded) {
			problems, broken = slices.Concat(broken, problems), nil
		}
		if problems = append(problems, found...); loaded != nil {
			problems = append(problems, loaded.Lint()...)
		}
	}
	return set, problems, nil
}

// report prints problems, and fails if one is worse than a warning.
func (a *app) report(problems diag.Problems, checked ...string) error {
	if a.json {
		return cmp.Or(a.printJSON([]diag.Problem(problems)), failIf(problems.Err() != nil))
	}
	if len(problems) > 0 {
		fmt.Fprintln(a.stderr, problems)
	}
	if problems.Err() != nil {
		return errReported
	}
	for _, file := range checked {
		fmt.Fprintf(a.stdout, "%s: ok\n", diag.Visible(file))
	}
	return nil
}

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

// checkWithGrants compares the labels that the loaded policies read with those that
// grants have. For the whole configuration, it first loads the policies of created grants.
func checkWithGrants(ctx context.Context, set *gateway.Snapshot, whole, live bool) (problems diag.Problems) {
	if len(set.Config.Upstreams) == 0 { // a policy on its own
		return nil
	}
	grants, err := storedGrants(ctx, set.Config, live)
	if whole {
		if err != nil {
			problems.Warn(diag.Position{File: set.Config.Path}, "the policies of created grants were not checked: %v", err)
		}
		problems = append(problems, server.LoadStoredPolicies(ctx, set, nil, grants)...)
	}
	labels := labelsInUse(set.Config, grants)
	for _, source := range slices.Sorted(slices.Values(set.Sources())) {
		if loaded, _ := set.Load(ctx, source, diag.Position{}); loaded != nil { // its problems are in already
			problems = append(problems, loaded.CompareLabels(labels)...)
		}
	}
	return problems
}

// labelsInUse is the labels of declared grants, created grants and identity rules.
func labelsInUse(cfg *config.Config, created []*grant.Grant) []string {
	all := map[string]string{}
	for _, g := range cfg.Grants {
		maps.Copy(all, g.Labels)
	}
	for _, g := range created {
		maps.Copy(all, g.Labels)
	}
	for _, provider := range cfg.Identity {
		for _, rule := range provider.Rules {
			maps.Copy(all, rule.Labels)
			maps.Copy(all, rule.ClaimLabels)
		}
	}
	return slices.Sorted(maps.Keys(all))
}

// storedGrants makes no store, and reaches a shared one only if live is set.
func storedGrants(ctx context.Context, cfg *config.Config, live bool) ([]*grant.Grant, error) {
	switch info, err := os.Stat(filepath.Join(cfg.DataDir, store.DatabaseFile)); {
	case cfg.Store != nil:
		if !live {
			return nil, nil
		}
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid(): // opening it could leave files that the gateway cannot read
		return nil, fmt.Errorf("%s belongs to another user; run this as that user", store.DatabaseFile)
	}
	s, err := store.OpenConfigured(cfg)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	grants, err := grant.New(grant.Options{Store: s, Declared: cfg.Grants})
	if err != nil {
		return nil, err
	}
	return grants.List(ctx)
}
