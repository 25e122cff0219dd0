package server

import (
	"context"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/approval"
	"github.com/toolgate-mcp/toolgate/host/internal/metrics"
	"github.com/toolgate-mcp/toolgate/host/internal/webhook"
)

// observe sets up what tells people about the gateway: metrics and the webhook.
func (s *Server) observe() {
	s.metrics = metrics.New(s.metricsState)
	sender := webhook.New(s.log)
	s.onClose(sender.Close)
	s.gate.Metrics = s.metrics
	s.gate.Opened = func(r *approval.Request) {
		s.metrics.Approval("opened")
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
	base := s.Config().Approvals.ConsoleURL
	if base == "" {
		base = s.AdminURL
	}
	if base == "" {
		return ""
	}
	return base + "/#/approvals/" + id
}

func (s *Server) metricsState() metrics.State {
	status := s.Status()
	state := metrics.State{
		Connections: map[string]int{}, Failing: map[string]bool{},
		CertificateExpires: status.CertificateExpires, ReloadFailed: status.Reload != nil && status.Reload.Error != "",
	}
	for name, health := range status.Upstreams {
		state.Connections[name], state.Failing[name] = health.Connections, health.Fault != ""
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	var err error
	if state.PendingApprovals, err = s.gate.Approvals.Count(ctx); err != nil {
		state.PendingApprovals = -1
	}
	return state
}
