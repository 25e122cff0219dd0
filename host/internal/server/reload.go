package server

import (
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/certs"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/gateway"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/ops"
)

const retryReloadAfter = time.Second

// Reload reads every file again and swaps in the result. A bad gateway.toml changes
// nothing; another bad file leaves only what uses it as it was.
func (s *Server) Reload(ctx context.Context) {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	if s.draining.Load() {
		return
	}
	outcome, last := &ops.Reload{Time: time.Now()}, s.reloaded.Load()
	retried := !s.retryAt.IsZero()
	s.retryAt = time.Time{}
	s.read, s.readAt = stamp(s.watched()), outcome.Time
	needsRestart, unusable, err := s.reload(ctx)
	tookEffect := ""
	switch outcome.NeedsRestart = needsRestart; {
	case err != nil && retried && err.Error() == last.Error: // it has been reported
		return
	case err != nil:
		outcome.Error = err.Error()
		if last != nil {
			outcome.NeedsRestart = last.NeedsRestart // still not in force
		}
		s.log.Error("reload failed; the previous configuration is still served", "error", err)
	case len(unusable) > 0:
		outcome.Error, outcome.Partial = unusable.Error(), true
		tookEffect = "the rest took effect: "
		s.log.Error("reload failed in part; what uses a bad file stays as it was, or is closed", "error", unusable)
	default:
		s.log.Info("reloaded")
	}
	if outcome.Error == "" {
		s.metrics.Reload("ok")
		s.note("gateway.reload", s.loader.Path, "")
	} else {
		s.metrics.Reload("failed")
		s.note("gateway.reload_failed", s.loader.Path, tookEffect+outcome.Error)
	}
	if len(outcome.NeedsRestart) > 0 {
		s.log.Warn("some changes need a restart", "keys", outcome.NeedsRestart)
	}
	s.reloaded.Store(outcome)
}

func (s *Server) awaitReload() {
	s.reloading.Lock()
	defer s.reloading.Unlock()
}

func (s *Server) reload(ctx context.Context) (needsRestart []string, unusable diag.Problems, err error) {
	old := s.gateway.Current()
	defer old.Release()
	set, problems := s.loader.loadUsable(ctx, old)
	if set == nil {
		return nil, nil, problems
	}
	written := *set.Config
	needsRestart = keepFixed(set.Config, old.Config)
	problems = append(problems, LoadStoredPolicies(ctx, set, old, s.grants.Grants())...)
	if err := s.grants.Declare(ctx, set.Config.Grants); err != nil {
		set.Release()
		s.retryAt = time.Now().Add(retryReloadAfter) // the store may recover without a change to any file
		return nil, nil, err
	}
	// Only now, so that a failed reload keeps the old certificate too.
	if err := s.certs.Reload(); err != nil && !slices.ContainsFunc(certs.Check(set.Config), func(p diag.Problem) bool { return slices.Contains(problems, p) }) {
		problems.Add(set.Config.Position("tls"), "the previous certificate is still served: %v", err)
	}
	s.gateway.Swap(set, &written)
	s.identity.Configure(set.Config.Identity)
	s.endpoint.AnnounceToolsChanged()
	return needsRestart, s.noteProblems(ctx, set, problems), nil
}

// LoadStoredPolicies loads the policies of the active grants that the file does not declare. old may be nil.
func LoadStoredPolicies(ctx context.Context, set, old *gateway.Snapshot, grants []*grant.Grant) (problems diag.Problems) {
	seen := map[string]bool{}
	for _, source := range set.Sources() {
		seen[source] = true
	}
	for _, grant := range grants {
		if !grant.Declared && grant.Status() == "active" && !seen[grant.Policy] {
			seen[grant.Policy] = true
			_, found := set.LoadOrKeep(ctx, old, grant.Policy, diag.Position{File: "grant " + grant.Name})
			problems = append(problems, found...)
		}
	}
	return problems
}

// noteProblems logs what a load that took effect has found, and returns the errors among it.
func (s *Server) noteProblems(ctx context.Context, set *gateway.Snapshot, problems diag.Problems) (unusable diag.Problems) {
	for _, problem := range problems {
		if problem.Warning {
			s.log.Warn(problem.String())
		} else {
			unusable = append(unusable, problem)
		}
	}
	s.unusable.Store(&unusable)
	for name := range set.Config.Upstreams {
		if err := set.Fault(ctx, name); err != nil {
			s.log.Error("an upstream is closed: its calls are denied until its files load", "upstream", name, "error", err)
		}
	}
	for name, reason := range s.closedGrants(ctx, set) {
		s.log.Error("a grant is closed until its files load", "grant", name, "error", reason)
	}
	return unusable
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
