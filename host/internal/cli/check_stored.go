package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/gateway"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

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
		problems = append(problems, loadStoredPolicies(ctx, set, grants)...)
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

// loadStoredPolicies loads the policies of created grants, as a reload does.
func loadStoredPolicies(ctx context.Context, set *gateway.Snapshot, grants []*grant.Grant) (problems diag.Problems) {
	for _, g := range grants {
		if g.Status() == "active" && !slices.Contains(set.Sources(), g.Policy) {
			_, found := set.Load(ctx, g.Policy, diag.Position{File: "grant " + g.Name})
			problems = append(problems, found...)
		}
	}
	return problems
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
