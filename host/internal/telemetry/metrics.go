// Package telemetry is the gateway's Prometheus metrics. Every label is a name from
// the configuration or one of a few fixed words: never a grant, a tool or other
// text that a client chooses.
package telemetry

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Metrics counts what happens. A nil one counts nothing.
type Metrics struct {
	registry   *prometheus.Registry
	decisions  *prometheus.CounterVec
	added      prometheus.Histogram
	plugins    *prometheus.HistogramVec
	upstreams  *prometheus.HistogramVec
	approvals  *prometheus.CounterVec
	reloads    *prometheus.CounterVec
	redactions *prometheus.CounterVec
	badTokens  *prometheus.CounterVec
}

// New makes the metrics. state is asked at each scrape.
func New(state func() State) *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry()}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), stateCollector(state))
	with := promauto.With(m.registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	timing := func(name, help string, least float64) prometheus.HistogramOpts {
		return prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(least, 4, 10)}
	}
	m.decisions = counter("toolgate_decisions_total", "Tool calls, resource reads and prompt fetches judged.", "upstream", "decision", "code")
	m.added = with.NewHistogram(timing("toolgate_added_latency_seconds", "Time spent judging a call and its result, without waits for a person.", 25e-6))
	m.plugins = with.NewHistogramVec(timing("toolgate_plugin_call_seconds", "Time per plugin call.", 25e-6), []string{"plugin", "outcome"})
	m.upstreams = with.NewHistogramVec(timing("toolgate_upstream_call_seconds", "Time per forwarded call.", 1e-3), []string{"upstream", "status"})
	m.approvals = counter("toolgate_approvals_total", "Requests for approval that were opened, and approvals that were used.", "event")
	m.reloads = counter("toolgate_reloads_total", "Reloads.", "outcome")
	m.redactions = counter("toolgate_results_redacted_total", "Results that a plugin changed.", "plugin")
	m.badTokens = counter("toolgate_tokens_refused_total", "Requests with a token that is unknown, revoked or expired.", "code")
	for _, code := range []string{"bad_token", "revoked", "expired"} {
		m.badTokens.WithLabelValues(code)
	}
	for _, outcome := range []string{"ok", "failed"} { // so that the first failure shows as an increase
		m.reloads.WithLabelValues(outcome)
	}
	m.approvals.WithLabelValues("opened")
	return m
}

// Handler serves the metrics.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

// Decision counts a judged call.
func (m *Metrics) Decision(upstream, decision, code string) {
	if m != nil {
		m.decisions.WithLabelValues(upstream, decision, code).Inc()
	}
}

// Added notes the time that the gate added to a call.
func (m *Metrics) Added(took time.Duration) {
	if m != nil {
		m.added.Observe(took.Seconds())
	}
}

// Plugin notes a plugin call, whose outcome is allow, deny, ask or failed.
func (m *Metrics) Plugin(name, outcome string, took time.Duration) {
	if m != nil {
		m.plugins.WithLabelValues(name, outcome).Observe(took.Seconds())
	}
}

// Upstream notes a forwarded call, with its outcome's status.
func (m *Metrics) Upstream(name, status string, took time.Duration) {
	if m != nil {
		m.upstreams.WithLabelValues(name, status).Observe(took.Seconds())
	}
}

// Approval counts a request that was "opened", or an approval that was "used".
func (m *Metrics) Approval(event string) {
	if m != nil {
		m.approvals.WithLabelValues(event).Inc()
	}
}

// Reload counts a reload that was "ok" or "failed".
func (m *Metrics) Reload(outcome string) { m.reloads.WithLabelValues(outcome).Inc() }

// Redaction counts a result that a plugin changed.
func (m *Metrics) Redaction(plugin string) {
	if m != nil {
		m.redactions.WithLabelValues(plugin).Inc()
	}
}

// TokenRefused counts a request whose token is a "bad_token", "revoked" or "expired".
func (m *Metrics) TokenRefused(code string) { m.badTokens.WithLabelValues(code).Inc() }
