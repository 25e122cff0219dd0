package gate

import (
	"cmp"
	"context"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// maxArgumentNames is more than the log keeps, so that it still marks the cut.
const maxArgumentNames = 1024

// Refuse records a denial, and words it for the agent.
func (g *Gate) Refuse(ctx context.Context, d *Decision, denial *Denial) wire.Reply {
	if cancelledByFreeze(ctx) {
		denial = frozen(g.Frozen(d.Grant))
	}
	d.describe()
	d.Record.Decision, d.Record.Code = audit.Deny, string(denial.Code)
	d.explain(denial)
	return cmp.Or(d.write(), denial).reply(d)
}

// record writes that the call is allowed.
func (a *Admission) record(ctx context.Context) *Denial {
	if cancelledByFreeze(ctx) {
		return frozen(nil)
	}
	a.describe()
	switch r := &a.Record; {
	case a.WouldDeny != nil:
		r.WouldDeny = string(a.WouldDeny.Code)
		a.explain(a.WouldDeny)
	case a.Resumes:
		r.Reason = "The client answered the questions of a running call."
	case a.approved != nil:
		r.Rule, r.RuleAt, r.Reason = a.approved.Rule, a.position(a.approved.Rule), "Approved by "+a.approved.DecidedBy+"."
	case a.rewriter != nil:
		r.Rule, r.Reason = a.rewriter.Rule, "Plugin "+a.rewriter.Name+" replaced the arguments."
	}
	a.WouldDeny = nil // from here on it is about the result
	return a.write()
}

// describe starts the record as that of an allowed call.
func (d *Decision) describe() {
	d.Record = audit.Decision{
		Grant: d.Grant.Name, Labels: d.Grant.Labels, Upstream: d.Target.Upstream, Method: d.Method, Tool: d.Tool,
		Decision: audit.Allow, PolicyHash: d.Target.Rules.Hash, Session: d.Session, Client: d.Client,
		ApprovalID: cmp.Or(d.Record.ApprovalID, d.waitedOn()), Resumes: d.Resumes, ArgumentNames: d.names[:0],
	}
	if d.Target.Capture { // as the agent sent them, since a replay runs the plugins again
		d.Record.Arguments = d.Target.Rules.Redact(d.Arguments)
	}
	for name := range d.Arguments.Members() {
		if d.Record.ArgumentNames = append(d.Record.ArgumentNames, name); len(d.Record.ArgumentNames) == maxArgumentNames {
			break
		}
	}
}

func (d *Decision) explain(denial *Denial) {
	d.Record.Rule, d.Record.RuleAt, d.Record.Reason = denial.Rule, d.position(denial.Rule), denial.forOperator()
}

// write denies a call whose decision cannot be written.
func (d *Decision) write() *Denial {
	err := d.gate.Audit.Decide(&d.Record)
	if err == nil {
		return nil
	}
	d.Record.ID, d.Record.Decision, d.Record.Code = "", audit.Deny, string(policy.Unavailable)
	return d.unavailable("write its audit log", err)
}

// position is a rule's file:line:column, or "".
func (d *Decision) position(rule string) string {
	if rule == "" {
		return ""
	}
	if at := d.Target.Rules.Position(rule); at.Line > 0 {
		return at.String()
	}
	return ""
}
