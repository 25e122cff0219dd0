package gateway

import (
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/gate"
)

func (c *call) observeDecision(d *gate.Decision) {
	c.Metrics.Decision(d.Record.Upstream, d.Record.Decision, d.Record.Code)
	if d.Record.Decision == audit.Allow && d.Approval != nil {
		c.Metrics.Approval("used")
	}
	c.observePlugins(d)
}

// observePlugins counts each run once.
func (c *call) observePlugins(d *gate.Decision) {
	for _, run := range d.Plugins[c.counted:] {
		c.Metrics.Plugin(run.Name, run.Outcome, run.Took)
	}
	c.counted = len(d.Plugins)
}

func (c *call) observeOutcome(a *gate.Admission) {
	c.observePlugins(a.Decision)
	for _, name := range a.Outcome.Redacted {
		c.Metrics.Redaction(name)
	}
	c.Metrics.Upstream(a.Target.Upstream, a.Outcome.Status, a.Outcome.Latency)
	c.Metrics.Added(time.Since(c.began) - a.Outcome.Latency)
}
