package server

import (
	"context"
	"errors"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/approval"
	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/audit/acts"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/gateway"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/handle"
	"github.com/toolgate-mcp/toolgate/host/internal/ops"
	"github.com/toolgate-mcp/toolgate/host/internal/ops/backup"
	"github.com/toolgate-mcp/toolgate/host/internal/process"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

// OpenService opens what a command needs to do an action while no gateway runs.
func (l *Loader) OpenService(cfg *config.Config) (_ *ops.Service, closeService func(), _ error) {
	if err := backup.CheckRestored(cfg.DataDir); err != nil {
		return nil, nil, err
	}
	set, err := l.NewSet(cfg)
	if err != nil {
		return nil, nil, err
	}
	s, err := store.OpenConfigured(cfg)
	if err != nil {
		return nil, nil, err
	}
	service := &ops.Service{
		Current:   func() *gateway.Snapshot { set.Hold(); return set },
		Purge:     func(grant string) (bool, error) { return process.Purge(cfg.DataDir, grant) },
		Approvals: &approval.Desk{Store: s, Now: time.Now},
		Handles:   &handle.Registry{Store: s, Now: time.Now},
		Record:    func(ctx context.Context, act audit.Act) error { return l.record(ctx, cfg, s, act) },
	}
	service.Grants, err = grant.New(grant.Options{
		Store: s, DataDir: cfg.DataDir, Declared: cfg.Grants, Log: l.Log, Used: audit.Exists(cfg.DataDir),
		Froze: func(f *grant.Freeze) {
			_ = service.Record(context.Background(), audit.Act{Actor: "gateway", Action: "freeze", Subject: f.String(), Detail: f.Reason})
		},
	})
	if err != nil {
		return nil, nil, errors.Join(err, s.Close())
	}
	return service, func() { s.Close() }, nil
}

// record goes through the store's queue, so that an act is kept even while the log cannot take it.
func (l *Loader) record(ctx context.Context, cfg *config.Config, s *store.Store, act audit.Act) error {
	if err := acts.Post(ctx, s, act); err != nil {
		return err
	}
	log, err := audit.Open(cfg.DataDir, audit.Options{MaxSize: cfg.Bounds.AuditSize, MaxAge: cfg.Bounds.AuditAge, Brief: true})
	if err == nil {
		err = errors.Join(acts.Drain(ctx, s, log), log.Close())
	}
	if err != nil && !errors.Is(err, audit.ErrLocked) { // a gateway that has just started will drain it
		l.Log.Warn("an act is queued until the audit log can be written", "action", act.Action, "error", err)
	}
	return nil
}
