package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/toolgate-mcp/toolgate/host/internal/acts"
	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

// recordAct puts what a command has done into the audit log, in the name of whoever ran it.
// Call it before printing, since a closed pipe ends the process.
func (a *app) recordAct(ctx context.Context, cfg *config.Config, s *store.Store, act audit.Act) error {
	act.Actor = decider()
	if err := acts.Post(ctx, s, act); err != nil {
		return fmt.Errorf("%s took effect, but could not be recorded in the audit log: %w", act.Action, err)
	}
	if err := drainActs(ctx, cfg, s); err != nil {
		a.complain(fmt.Errorf("warning: %s is queued until the audit log can be written: %w", act.Action, err))
	}
	return nil
}

// drainActs leaves the queue to the gateway if one runs.
func drainActs(ctx context.Context, cfg *config.Config, s *store.Store) error {
	log, err := audit.Open(cfg.DataDir, audit.Options{MaxSize: cfg.Bounds.AuditSize, MaxAge: cfg.Bounds.AuditAge, Brief: true})
	if errors.Is(err, audit.ErrLocked) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(acts.Drain(ctx, s, log), log.Close())
}
