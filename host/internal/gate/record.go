package gate

import (
	"cmp"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// maxArgumentNames is more than the log keeps, so that it still marks the cut.
const maxArgumentNames = 1024

// record writes the decision. A call whose decision cannot be written is refused.
func (p *passage) record(refused *refusal) *refusal {
	d := audit.Decision{
		Grant: p.Grant.Name, Labels: p.Grant.Labels, Upstream: p.Grant.Upstream, Tool: p.Tool,
		Decision: audit.Allow, PolicyHash: p.Rules.Hash, Session: p.Session, Client: p.Client, ApprovalID: cmp.Or(p.approvalID, p.joined),
		Resumes: p.resumed, Method: p.method,
	}
	if p.Capture { // as the agent sent them, since a replay runs the plugins again
		d.Arguments = p.Rules.Redact(p.Arguments)
	}
	d.ArgumentNames = make([]string, 0, 8)
	for name := range p.Arguments.Members() {
		if d.ArgumentNames = append(d.ArgumentNames, name); len(d.ArgumentNames) == maxArgumentNames {
			break
		}
	}
	switch {
	case refused != nil:
		d.Decision, d.Code = audit.Deny, string(refused.Code)
		p.explain(&d, refused)
	case p.wouldDeny != nil:
		d.WouldDeny = string(p.wouldDeny.Code)
		p.explain(&d, p.wouldDeny)
	case p.resumed:
		d.Reason = "The client answered the questions of a running call."
	case p.approved != nil:
		d.Rule, d.RuleAt, d.Reason = p.approved.Rule, p.position(p.approved.Rule), "Approved by "+p.approved.DecidedBy+"."
		p.Metrics.Approval("used")
	case p.rewriter != nil:
		d.Rule, d.Reason = p.rewriter.Rule, "Plugin "+p.rewriter.Name+" replaced the arguments."
	}
	p.wouldDeny = nil
	if err := p.Audit.Decide(&d); err != nil {
		p.Metrics.Decision(d.Upstream, audit.Deny, string(policy.Unavailable))
		return p.unavailable("write its audit log", err)
	}
	p.Metrics.Decision(d.Upstream, d.Decision, d.Code)
	p.id = d.ID
	return refused
}

func (p *passage) explain(d *audit.Decision, r *refusal) {
	d.Rule, d.RuleAt, d.Reason = r.Rule, p.position(r.Rule), r.forOperator()
}

// position is a rule's file:line:column, or "".
func (p *passage) position(rule string) string {
	if at := p.Rules.Position(rule); rule != "" && at.Line > 0 {
		return at.String()
	}
	return ""
}

func (r *refusal) forOperator() string {
	reason := cmp.Or(r.kept, r.Reason)
	if r.cause == nil {
		return reason
	}
	return reason + " Cause: " + r.cause.Error()
}

// conclude writes what came of a forwarded call. The tool has run by now, so a
// failure to write cannot undo it; the next decision will meet the same failure.
func (p *passage) conclude(reply wire.Reply, err error, withheld *refusal, latency time.Duration) {
	o := audit.Outcome{Decision: p.id, Status: "ok", Latency: latency, Redacted: p.redactors}
	switch {
	case notSent(err):
		o.Status, o.Reason = "not_sent", err.Error()
	case err != nil:
		o.Status, o.Reason = "unknown", err.Error()
	case withheld != nil:
		o.Status = "withheld"
	case reply.Error != nil:
		o.Status = "error"
	case reply.Result.Get("isError").True():
		o.Status = "tool_error"
	}
	if withheld == nil {
		withheld = p.wouldDeny
	}
	if withheld != nil {
		o.Code, o.Rule, o.Reason = string(withheld.Code), withheld.Rule, withheld.forOperator()
	}
	p.Metrics.Upstream(p.Grant.Upstream, o.Status, latency)
	if err := p.Audit.Conclude(&o); err != nil {
		p.Log.Error("an outcome was not recorded", "decision", p.id, "error", err)
	}
}
