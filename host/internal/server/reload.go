package server

import (
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/certs"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/rules"
)

// Reloaded is what came of a reload.
type Reloaded struct {
	Time         time.Time `json:"time"`
	Error        string    `json:"error,omitzero"` // if set, the state before it is still served
	NeedsRestart []string  `json:"needs_restart"`  // keys that changed but are not in force
}

// Reload reads every file again and swaps in the result, or changes nothing.
func (s *Server) Reload(ctx context.Context) {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	if s.draining.Load() {
		return
	}
	outcome := &Reloaded{Time: time.Now()}
	s.read, s.readAt = stamp(s.watched()), outcome.Time
	var err error
	if outcome.NeedsRestart, err = s.reload(ctx); err != nil {
		outcome.Error = err.Error()
		if last := s.reloaded.Load(); last != nil {
			outcome.NeedsRestart = last.NeedsRestart // still not in force
		}
		s.metrics.Reload("failed")
		s.note("gateway.reload_failed", s.loader.Path, outcome.Error)
		s.log.Error("reload failed; the previous configuration is still served", "error", err)
	} else {
		s.metrics.Reload("ok")
		s.note("gateway.reload", s.loader.Path, "")
		s.log.Info("reloaded")
	}
	if len(outcome.NeedsRestart) > 0 {
		s.log.Warn("some changes need a restart", "keys", outcome.NeedsRestart)
	}
	s.reloaded.Store(outcome)
}

func (s *Server) reload(ctx context.Context) (needsRestart []string, err error) {
	old := s.set.Load()
	set, problems := s.loader.Load(ctx)
	if set == nil {
		return nil, problems
	}
	s.warn(problems)
	needsRestart = keepFixed(set.Config, old.Config)
	if err = s.loadStoredPolicies(ctx, set, old); err == nil {
		err = certs.Check(set.Config).Err() // the files in force, which may not be those just named
	}
	if err == nil {
		err = s.grants.Declare(ctx, set.Config.Grants)
	}
	if err != nil {
		set.Release()
		return nil, err
	}
	// Only now, so that a failed reload keeps the old certificate too. It can fail
	// only for a file that changed since the check, which brings another reload.
	if err := s.certs.Reload(); err != nil {
		s.log.Warn("the previous certificate is still served", "error", err)
	}
	s.pool.Configure(set.Config, set.Sources())
	s.set.Store(set)
	s.identity.Configure(set.Config.Identity)
	old.Release()
	s.endpoint.AnnounceToolsChanged()
	return needsRestart, nil
}

// loadStoredPolicies loads the policies of grants that the file does not declare.
// One that worked before and is broken now fails the reload; one that was broken
// already only keeps its grant out. old is nil at the start.
func (s *Server) loadStoredPolicies(ctx context.Context, set, old *rules.Set) error {
	seen := map[string]bool{}
	for _, grant := range s.grants.Grants() {
		if grant.Declared || seen[grant.Policy] {
			continue
		}
		seen[grant.Policy] = true
		loaded, problems := set.Load(ctx, grant.Policy, diag.Position{File: "grant " + grant.Name})
		if loaded == nil && old != nil && old.Has(grant.Policy) {
			return problems
		}
		s.warn(problems)
	}
	return nil
}

func (s *Server) warn(problems diag.Problems) {
	for _, problem := range problems {
		s.log.Warn(problem.String())
	}
}

// keepFixed puts back the settings that only a restart can change, so that the
// configuration in force says what is true. It returns the keys that differed.
func keepFixed(next, running *config.Config) (changed []string) {
	for name, grant := range next.Grants { // or a new data_dir would replace their tokens at once
		if grant.TokenFile == next.DefaultTokenFile(name) {
			grant.TokenFile = running.DefaultTokenFile(name)
		}
	}
	n, r := &next.Bounds, &running.Bounds
	return slices.Concat(
		keep("listen", &next.Listen, running.Listen),
		keep("names", &next.Names, running.Names),
		keep("data_dir", &next.DataDir, running.DataDir),
		keep("store", &next.Store, running.Store),
		keep("admin", &next.Admin, running.Admin),
		keep("tls", &next.TLS, running.TLS),
		keep("oauth", &next.OAuth, running.OAuth),
		keep("bounds.connections", &n.Connections, r.Connections),
		keep("bounds.read_timeout", &n.ReadTimeout, r.ReadTimeout),
		keep("bounds.write_timeout", &n.WriteTimeout, r.WriteTimeout),
		keep("bounds.plugin_instances", &n.PluginInstances, r.PluginInstances),
		keep("bounds.audit_size", &n.AuditSize, r.AuditSize),
		keep("bounds.audit_age", &n.AuditAge, r.AuditAge),
	)
}

func keep[T any](key string, next *T, running T) []string {
	if reflect.DeepEqual(*next, running) {
		return nil
	}
	*next = running
	return []string{key}
}
