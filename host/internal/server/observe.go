package server

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/approval"
	"github.com/toolgate-mcp/toolgate/host/internal/approval/webhook"
	"github.com/toolgate-mcp/toolgate/host/internal/disk"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/ops"
	"github.com/toolgate-mcp/toolgate/host/internal/telemetry"
)

// announcer tells people of a new request for approval.
func (s *Server) announcer() func(*approval.Request) {
	sender := webhook.New(s.log)
	s.onClose(sender.Close)
	return func(r *approval.Request) {
		s.log.Info("a call waits for approval", "id", r.ID, "grant", r.Grant, "tool", r.Tool)
		if settings := s.Config().Approvals; settings.WebhookURL != "" {
			sender.Send(settings.WebhookURL, settings.WebhookSecret, webhook.Notice{
				ID: r.ID, Grant: r.Grant, Upstream: r.Upstream, Tool: r.Tool, Link: s.approvalLink(r.ID), Expires: r.Expires,
			})
		}
	}
}

// approvalLink is empty where there is no console.
func (s *Server) approvalLink(id string) string {
	base := cmp.Or(s.Config().Approvals.ConsoleURL, s.AdminURL)
	if base == "" {
		return ""
	}
	return base + "/#/approvals/" + id
}

func (s *Server) metricsState() telemetry.State {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	status := s.Status(ctx)
	state := telemetry.State{
		Upstreams: map[string]telemetry.Upstream{}, Faults: map[string]bool{}, ClosedGrants: len(status.ClosedGrants),
		Freezes: len(status.Frozen), Restored: slices.ContainsFunc(status.Frozen, func(f *grant.Freeze) bool { return f.Restored }),
		Buffered: s.endpoint.Buffered(), AuditPruned: status.AuditPruned.Records, DiskFree: disk.Free(s.Config().DataDir), CertificateExpires: status.CertificateExpires,
		ReloadFailed: len(status.Problems) > 0 || status.Reload != nil && status.Reload.Error != "",
	}
	for name, u := range status.Upstreams {
		state.Upstreams[name] = telemetry.Upstream{Connections: u.Connections, Failing: u.Fault != "", Closed: u.Closed != "", Refusals: u.Refusals}
	}
	for _, part := range ops.Parts() {
		state.Faults[part] = status.Faults[part] != ""
	}
	var err error
	if state.PendingApprovals, err = s.gate.Approvals.Count(ctx); err != nil {
		state.PendingApprovals = -1
	}
	return state
}
