package cli

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/server"
)

func (a *app) checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check [POLICY...]",
		Short: "Report every problem in the configuration, or in the named policies",
		RunE: func(cmd *cobra.Command, policies []string) error {
			loader := &server.Loader{Path: a.configPath, Log: a.logger(slog.LevelWarn)}
			defer loader.Close()
			if len(policies) == 0 {
				_, problems := loader.Load(cmd.Context())
				return a.report(problems, a.configPath)
			}
			problems, err := checkPolicies(cmd.Context(), loader, policies, cmd.Flags().Changed("config"))
			if err != nil {
				return err
			}
			return a.report(problems, policies...)
		},
	}
}

// checkPolicies uses the configuration, where there is one, for its [plugins].
func checkPolicies(ctx context.Context, loader *server.Loader, files []string, needsConfig bool) (problems diag.Problems, err error) {
	cfg, err := config.Load(loader.Path)
	if cfg == nil {
		if needsConfig {
			return nil, err
		}
		cfg = new(config.Config)
	}
	set, err := loader.NewSet(cfg)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		if filepath.Ext(file) == ".toml" {
			return nil, usagef("%s is not a policy; check a configuration with -c", file)
		}
		source, err := filepath.Abs(file)
		if err != nil {
			return nil, err
		}
		if strings.HasPrefix(file, "builtin:") {
			source = file
		}
		_, found := set.Load(ctx, source, diag.Position{File: file})
		problems = append(problems, found...)
	}
	return problems, nil
}

// report prints problems, and fails if one is worse than a warning.
func (a *app) report(problems diag.Problems, checked ...string) error {
	if a.json {
		if err := a.printJSON([]diag.Problem(problems)); err != nil {
			return err
		}
	} else if len(problems) > 0 {
		fmt.Fprintln(a.stderr, problems)
	}
	if problems.Err() != nil {
		return errReported
	}
	for _, file := range checked {
		if !a.json {
			fmt.Fprintf(a.stdout, "%s: ok\n", diag.Visible(file))
		}
	}
	return nil
}
