package server

import (
	"context"
	"log/slog"
	"os"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/approval"
	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/audit/acts"
	"github.com/toolgate-mcp/toolgate/host/internal/authn/jwt"
	"github.com/toolgate-mcp/toolgate/host/internal/certs"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/disk"
	"github.com/toolgate-mcp/toolgate/host/internal/endpoint"
	"github.com/toolgate-mcp/toolgate/host/internal/gate"
	"github.com/toolgate-mcp/toolgate/host/internal/gateway"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/handle"
	"github.com/toolgate-mcp/toolgate/host/internal/limit"
	"github.com/toolgate-mcp/toolgate/host/internal/ops"
	"github.com/toolgate-mcp/toolgate/host/internal/ops/backup"
	"github.com/toolgate-mcp/toolgate/host/internal/telemetry"
	"github.com/toolgate-mcp/toolgate/host/internal/upstream"
	"github.com/toolgate-mcp/toolgate/host/internal/upstream/practice"
)

// Start loads the configuration and serves it. If it fails, nothing is left open.
func Start(ctx context.Context, configPath, version string, log *slog.Logger) (*Server, error) {
	s := &Server{
		version: version, started: time.Now(), log: log, loader: &Loader{Path: configPath, Log: log, Serving: true},
		read: stamps{}, readAt: time.Now(), failed: make(chan error, 1), assembled: make(chan struct{}),
	}
	defer close(s.assembled)
	paceCollections()
	s.onClose(s.loader.Close)
	if err := s.start(ctx); err != nil {
		_ = s.close() // the first error is the one to report
		return nil, err
	}
	return s, nil
}

func (s *Server) start(ctx context.Context) error {
	set, problems := s.loader.loadUsable(ctx, nil)
	if set == nil {
		return problems
	}
	release := set.Release // until the gateway has it
	s.onClose(func() { release() })
	cfg := set.Config
	if certs.Check(cfg).Err() != nil || problems.Err() != nil && !servesAnyone(ctx, set) {
		return problems
	}
	if err := backup.CheckRestored(cfg.DataDir); err != nil {
		return err
	}
	if err := s.openState(ctx, cfg); err != nil {
		return err
	}
	for _, problem := range s.noteProblems(ctx, set, append(problems, LoadStoredPolicies(ctx, set, nil, s.grants.Grants())...)) {
		s.log.Error(problem.String())
	}
	key, err := s.store.Secret(ctx, "endpoint")
	if err != nil {
		return err
	}
	s.pool = NewPool(cfg, s.version, s.log)
	s.onClose(s.pool.Close)
	s.metrics = telemetry.New(s.metricsState)
	s.gateway = gateway.New(set, gateway.Options{Gate: s.gate, Grants: s.grants, Pool: s.pool, Metrics: s.metrics, Opened: s.announcer()})
	release = s.gateway.Close
	s.ops = &ops.Service{
		Current: s.gateway.Current, Purge: s.pool.Purge, Grants: s.grants, Approvals: s.gate.Approvals, Handles: s.gate.Handles,
		Record: s.acts.Record, Gateway: s,
	}
	if err := s.tieHandlesToProcesses(ctx); err != nil {
		return err
	}
	if err := s.startOAuth(ctx); err != nil {
		return err
	}
	s.endpoint = endpoint.New(endpoint.Options{Gateway: s.gateway, AwaitReload: s.awaitReload, Authenticate: s.recognise, Challenge: s.challenge, Key: key, Log: s.log})
	if err := s.listen(cfg); err != nil {
		return err
	}
	s.closers = append(s.closers, func() error { return os.RemoveAll(cfg.URLFile()) })
	if err := s.listenAdmin(cfg); err != nil {
		return err
	}
	if err := s.openControl(cfg); err != nil {
		return err
	}
	s.serving.Store(true)
	s.grantsChanged()
	s.note("gateway.start", s.version, "")
	return disk.Replace(cfg.URLFile(), []byte(s.URL+"\n"), 0o600)
}

// servesAnyone reports whether the bad files leave something to serve.
func servesAnyone(ctx context.Context, set *gateway.Snapshot) bool {
	for name := range set.Config.Upstreams {
		if set.Fault(ctx, name) == nil {
			return true
		}
	}
	for _, g := range set.Config.Grants {
		if _, err := set.For(ctx, g.Upstream, g.Policy); err == nil {
			return true
		}
	}
	return false
}

// NewPool is a pool of the configuration's upstreams, none of them started.
func NewPool(cfg *config.Config, version string, log *slog.Logger) *upstream.Pool {
	pool := upstream.NewPool(version, map[string]upstream.Builtin{"practice": practice.Serve}, log)
	pool.Configure(cfg, nil)
	return pool
}

func (s *Server) openState(ctx context.Context, cfg *config.Config) (err error) {
	state, err := limit.OpenState(cfg)
	if err != nil {
		return err
	}
	s.closers = append(s.closers, state.Close)
	s.store, s.node = state.Records, state.Node
	s.gate = &gate.Gate{Log: s.log, Now: time.Now, Counters: state.Counters}
	if s.store.Shared() {
		s.gate.PolicyRoot = cfg.Dir
	}
	s.gate.Approvals = &approval.Desk{Store: s.store, Now: time.Now}
	s.gate.Handles = &handle.Registry{Store: s.store, Now: time.Now}
	used := audit.Exists(cfg.DataDir)
	s.audit, err = audit.Open(cfg.DataDir, audit.Options{MaxSize: cfg.Bounds.AuditSize, MaxAge: cfg.Bounds.AuditAge, Now: time.Now, Log: s.log})
	if err != nil {
		return err
	}
	s.closers, s.gate.Audit = append(s.closers, s.audit.Close), s.audit
	s.acts = &acts.Recorder{Store: s.store, Log: s.audit}
	s.grants, err = grant.New(grant.Options{
		Store: s.store, DataDir: cfg.DataDir, Declared: cfg.Grants, Log: s.log, Used: used, Changed: s.grantsChanged,
		Froze: func(f *grant.Freeze) { s.note("freeze", f.String(), f.Reason) },
	})
	if err == nil {
		err = s.grants.Follow(context.WithoutCancel(ctx))
	}
	if err != nil {
		return err
	}
	s.gate.Frozen = s.grants.Frozen
	s.onClose(s.grants.Close)
	s.identity = jwt.New(cfg.Identity, time.Now, s.log)
	s.onClose(s.identity.Close)
	return nil
}

// tieHandlesToProcesses starts by forgetting the handles of an earlier run's processes.
func (s *Server) tieHandlesToProcesses(ctx context.Context) error {
	prefix := s.node + "."
	ctx = context.WithoutCancel(ctx)
	s.pool.Processes = upstream.Processes{
		Prefix: prefix,
		Keeps:  func(process string) bool { return s.gate.Handles.Keeps(ctx, process) },
		Ended: func(process string) {
			if err := s.gate.Handles.EndProcesses(ctx, process); err != nil {
				s.log.Warn("the handles of an ended process keep their places until they expire", "error", err)
			}
		},
	}
	return s.gate.Handles.EndProcesses(ctx, prefix)
}
