package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/toolgate-mcp/toolgate/host/internal/auth"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/rules"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

// checkStoredPolicies loads the policies of created grants, as a reload does.
func checkStoredPolicies(ctx context.Context, set *rules.Set, live bool) (problems diag.Problems) {
	grants, err := storedGrants(ctx, set.Config, live)
	if err != nil {
		problems.Warn(diag.Position{File: set.Config.Path}, "the policies of created grants were not checked: %v", err)
	}
	for _, g := range grants {
		if g.Status() == "active" && !slices.Contains(set.Sources(), g.Policy) {
			_, found := set.Load(ctx, g.Policy, diag.Position{File: "grant " + g.Name})
			problems = append(problems, found...)
		}
	}
	return problems
}

// storedGrants makes no store, and reaches a shared one only if live is set.
func storedGrants(ctx context.Context, cfg *config.Config, live bool) ([]*auth.Grant, error) {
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
	grants, err := auth.New(auth.Options{Store: s, Declared: cfg.Grants})
	if err != nil {
		return nil, err
	}
	return grants.List(ctx)
}
