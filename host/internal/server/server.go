// Package server assembles the gateway: what it opens, in what order, and how it stops.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/acts"
	"github.com/toolgate-mcp/toolgate/host/internal/approval"
	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/auth"
	"github.com/toolgate-mcp/toolgate/host/internal/backup"
	"github.com/toolgate-mcp/toolgate/host/internal/certs"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/disk"
	"github.com/toolgate-mcp/toolgate/host/internal/endpoint"
	"github.com/toolgate-mcp/toolgate/host/internal/gate"
	"github.com/toolgate-mcp/toolgate/host/internal/handle"
	"github.com/toolgate-mcp/toolgate/host/internal/identity"
	"github.com/toolgate-mcp/toolgate/host/internal/metrics"
	"github.com/toolgate-mcp/toolgate/host/internal/oauth"
	"github.com/toolgate-mcp/toolgate/host/internal/practice"
	"github.com/toolgate-mcp/toolgate/host/internal/rules"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
	"github.com/toolgate-mcp/toolgate/host/internal/upstream"
)

// Server is a running gateway.
type Server struct {
	URL      string // where clients on this machine reach it, without a path
	AdminURL string // likewise for the console; empty if there is none

	version  string
	address  string
	started  time.Time
	log      *slog.Logger
	loader   *Loader
	set      atomic.Pointer[rules.Set]
	store    *store.Store
	node     string // starts the ids of this gateway's processes
	audit    *audit.Log
	gate     *gate.Gate
	grants   *auth.Directory
	oauth    *oauth.Server // nil unless it is turned on
	identity *identity.Verifier
	certs    *certs.Manager
	pool     *upstream.Pool
	endpoint *endpoint.Endpoint
	metrics  *metrics.Metrics
	http     *http.Server
	failed   chan error
	draining atomic.Bool
	closers  []func() error // run last to first

	published []byte // the status, as last written
	announced bool   // whether the service manager has been told of readiness

	reloading sync.Mutex // guards read, readAt and the loader
	read      stamps     // of the files, before they were last read
	readAt    time.Time
	reloaded  atomic.Pointer[Reloaded] // nil before the first reload
}

// Start loads the configuration and serves it. If it fails, nothing is left open.
func Start(ctx context.Context, configPath, version string, log *slog.Logger) (*Server, error) {
	s := &Server{version: version, started: time.Now(), read: stamps{}, readAt: time.Now(), log: log, loader: &Loader{Path: configPath, Log: log, Serving: true}, failed: make(chan error, 1)}
	s.onClose(s.loader.Close)
	if err := s.start(ctx); err != nil {
		_ = s.close() // the first error is the one to report
		return nil, err
	}
	return s, nil
}

func (s *Server) start(ctx context.Context) error {
	set, problems := s.loader.Load(ctx)
	if set == nil {
		return problems
	}
	s.warn(problems)
	s.set.Store(set)
	s.onClose(func() { s.set.Load().Release() })
	cfg := set.Config
	if err := backup.CheckRestored(cfg.DataDir); err != nil {
		return err
	}
	if err := s.openState(ctx, cfg); err != nil {
		return err
	}
	if err := s.loadStoredPolicies(ctx, set, nil); err != nil {
		return err
	}
	key, err := s.store.Secret(ctx, "endpoint")
	if err != nil {
		return err
	}
	s.pool = NewPool(cfg, s.version, s.log)
	s.onClose(s.pool.Close)
	if err := s.tieHandlesToProcesses(ctx); err != nil {
		return err
	}
	if err := s.startOAuth(ctx); err != nil {
		return err
	}
	s.observe()
	s.endpoint = endpoint.New(endpoint.Options{Current: s.current, Authenticate: s.recognise, Challenge: s.challenge, Gate: s.gate, Upstreams: s.pool, Key: key, Log: s.log})
	if err := s.listen(cfg); err != nil {
		return err
	}
	s.closers = append(s.closers, func() error { return errors.Join(os.Remove(cfg.URLFile()), os.Remove(statusPath(cfg))) })
	if err := s.publishStatus(); err != nil {
		return err
	}
	if err := s.listenAdmin(cfg); err != nil {
		return err
	}
	s.note("gateway.start", s.version, "")
	return disk.Replace(cfg.URLFile(), []byte(s.URL+"\n"), 0o600)
}

// NewPool is a pool of the configuration's upstreams, none of them started.
func NewPool(cfg *config.Config, version string, log *slog.Logger) *upstream.Pool {
	pool := upstream.NewPool(version, map[string]upstream.Builtin{"practice": practice.Serve}, log)
	pool.Configure(cfg.Upstreams, cfg.Bounds)
	return pool
}

func (s *Server) openState(ctx context.Context, cfg *config.Config) (err error) {
	state, err := store.OpenState(cfg)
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
	s.audit, err = audit.Open(cfg.DataDir, audit.Options{MaxSize: cfg.Bounds.AuditSize, MaxAge: cfg.Bounds.AuditAge, Now: time.Now, Log: s.log})
	if err != nil {
		return err
	}
	s.closers, s.gate.Audit = append(s.closers, s.audit.Close), s.audit
	if s.grants, err = auth.Open(context.WithoutCancel(ctx), s.store, cfg.Grants, s.log); err != nil {
		return err
	}
	s.onClose(s.grants.Close)
	s.identity = identity.New(cfg.Identity, time.Now, s.log)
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

// Config is the configuration in force.
func (s *Server) Config() *config.Config { return s.set.Load().Config }

func (s *Server) current() *rules.Set {
	for {
		if set := s.set.Load(); set.Hold() {
			return set
		}
	}
}

// Run serves until ctx ends, and then lets running calls finish, for as long as
// bounds.drain_timeout and impatient allow.
func (s *Server) Run(ctx, impatient context.Context) error {
	watching, stopWatching := context.WithCancel(ctx)
	go s.watch(watching)
	err := s.tend(ctx)
	stopWatching()
	s.notify("STOPPING=1")
	s.log.Info("stopping: running calls may finish", "within", s.Config().Bounds.DrainTimeout)
	s.draining.Store(true)
	s.endpoint.Drain()
	drainErr := shutDown(impatient, s.http, s.Config().Bounds.DrainTimeout)
	s.endpoint.Abort()
	if drainErr != nil && shutDown(context.Background(), s.http, 2*time.Second) != nil { // time to tell the cancelled calls' clients
		s.http.Close()
	}
	s.endpoint.Wait()
	s.reloading.Lock()
	defer s.reloading.Unlock()
	s.note("gateway.stop", s.version, "")
	return errors.Join(err, s.close())
}

// tend does the gateway's chores until ctx ends or a listener fails.
func (s *Server) tend(ctx context.Context) error {
	ticker := time.NewTicker(500 * time.Millisecond)
	defer ticker.Stop()
	for {
		s.announceReady()
		select {
		case <-ctx.Done():
			return nil
		case err := <-s.failed:
			return fmt.Errorf("the listener failed: %w", err)
		case <-ticker.C:
			s.pool.EndGrants(s.grantEnded)
			// They are tried again, and /readyz reports the store or disk that is at fault.
			if err := errors.Join(acts.Drain(ctx, s.store, s.audit), s.gate.Approvals.Sweep(ctx), s.publishStatus()); err != nil {
				s.log.Debug("a chore failed", "error", err)
			}
		}
	}
}

// note records what the gateway did by itself.
func (s *Server) note(action, subject, detail string) {
	if err := s.audit.Note(&audit.Act{Actor: "gateway", Action: action, Subject: subject, Detail: detail}); err != nil {
		s.log.Error("an act was not recorded", "action", action, "error", err)
	}
}

func shutDown(ctx context.Context, server *http.Server, within time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, within)
	defer cancel()
	return server.Shutdown(ctx)
}

func (s *Server) onClose(closer func()) {
	s.closers = append(s.closers, func() error {
		closer()
		return nil
	})
}

func (s *Server) close() (err error) {
	for _, closer := range slices.Backward(s.closers) {
		err = errors.Join(err, closer())
	}
	return err
}
