package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/gateway"
	"github.com/toolgate-mcp/toolgate/host/internal/server"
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
