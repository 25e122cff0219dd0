package server

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/disk"
	"github.com/toolgate-mcp/toolgate/host/internal/gateway"
	"github.com/toolgate-mcp/toolgate/host/internal/ops"
)

// leastRoom is the free space below which the disk counts as full: a few pages of the store.
const leastRoom = 64 << 10

// Status describes the running gateway.
func (s *Server) Status(ctx context.Context) ops.Status {
	set := s.gateway.Current()
	defer set.Release()
	status := ops.Status{
		Running: true, Unready: s.unready(), Version: s.version, PID: os.Getpid(), URL: s.URL + "/mcp", Address: s.address,
		Started: s.started, CertificateExpires: s.certs.Expires(), Frozen: s.grants.Freezes(), Faults: s.faults(),
		Upstreams: map[string]ops.UpstreamStatus{}, ClosedGrants: s.closedGrants(ctx, set),
		ReportMode: set.Reporting(), AuditPruned: s.audit.Pruned(), Reload: s.reloaded.Load(),
	}
	for name, health := range s.pool.Health() {
		u := ops.UpstreamStatus{Health: health}
		if err := set.Fault(ctx, name); err != nil {
			u.Closed = err.Error()
		}
		status.Upstreams[name] = u
	}
	for _, problem := range *s.unusable.Load() {
		status.Problems = append(status.Problems, problem.String())
	}
	return status
}

// closedGrants are those that a file of their own keeps from working.
func (s *Server) closedGrants(ctx context.Context, set *gateway.Snapshot) map[string]string {
	closed := map[string]string{}
	for name, err := range s.grants.Closed() {
		closed[name] = err.Error()
	}
	for _, g := range s.grants.Grants() {
		if g.Policy == "" {
			continue
		}
		if _, err := set.For(ctx, g.Upstream, g.Policy); err != nil {
			closed[g.Name] = err.Error()
		}
	}
	return closed
}

// faults says what is wrong with each part that the gateway cannot do without.
func (s *Server) faults() map[string]string {
	faults := map[string]string{}
	note := func(part, meaning string, err error) {
		if err != nil {
			faults[part] = fmt.Sprintf("%s: %v", meaning, err)
		}
	}
	dataDir := s.Config().DataDir
	if free := disk.Free(dataDir); free >= 0 && free < leastRoom {
		faults[ops.PartDisk] = "the disk of " + dataDir + " is full"
	}
	note(ops.PartStore, "the store cannot be used", cmp.Or(s.store.Lost(), s.store.Err(), s.grants.Err()))
	note(ops.PartUnsaved, "a revocation or a freeze holds on this gateway, but is not stored yet", s.grants.Unsaved())
	note(ops.PartAudit, "the audit log cannot be written, so calls are denied", s.audit.Err())
	note(ops.PartCounters, "the limit counters cannot be written, so limited calls are denied", s.gate.Counters.Err())
	return faults
}

// logFaults logs each fault when it begins and when it ends.
func (s *Server) logFaults() {
	now := s.faults()
	for _, part := range ops.Parts() {
		if was, is := s.logged[part] != "", now[part] != ""; is && !was {
			s.log.Error("a fault began", "part", part, "error", now[part])
		} else if was && !is {
			s.log.Info("a fault has ended", "part", part)
		}
	}
	s.logged = now
}

// maxNamedGrants keeps a log line readable; 'toolgate grant list' has them all.
const maxNamedGrants = 200

// grantsChanged makes a change to the grants or the freezes take effect on what is running.
func (s *Server) grantsChanged() {
	if !s.serving.Load() {
		return
	}
	s.gateway.GrantsChanged()
	s.logFreezes()
}

// logFreezes logs each freeze when it begins and when it ends.
func (s *Server) logFreezes() {
	s.loggingFreezes.Lock()
	defer s.loggingFreezes.Unlock()
	now := map[string]bool{}
	for _, f := range s.grants.Freezes() {
		name := f.String()
		if now[name] = true; s.frozen[name] {
			continue
		}
		if !f.Restored {
			s.log.Warn("frozen", "scope", name, "by", f.By)
			continue
		}
		var working []string
		for _, g := range s.grants.Grants() {
			working = append(working, g.Name)
		}
		s.log.Error("frozen: revocations may be missing. Revoke those of these grants that must not work, then run 'toolgate unfreeze --restored'",
			"reason", f.Reason, "count", len(working), "grants", strings.Join(working[:min(len(working), maxNamedGrants)], " "))
	}
	for name := range s.frozen {
		if !now[name] {
			s.log.Warn("unfrozen", "scope", name)
		}
	}
	s.frozen = now
}
