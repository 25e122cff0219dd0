package gate

import (
	"context"

	"github.com/toolgate-mcp/toolgate/host/internal/policy"
)

// Step is what one check makes of a call.
type Step struct {
	Name    string `json:"name"`
	Outcome string `json:"outcome"` // pass, deny, would_deny, ask or not_reached
	Code    string `json:"code,omitzero"`
	Rule    string `json:"rule,omitzero"`
	RuleAt  string `json:"rule_at,omitzero"`
	Reason  string `json:"reason,omitzero"`
}

// Preview judges a call against the live counters and handles. It takes,
// records and forwards nothing.
func (g *Gate) Preview(ctx context.Context, c *Call) []Step {
	p := g.begin(c)
	p.dry = true
	refused := p.admit(ctx)
	p.refund(ctx)
	var steps []Step
	for i, name := range []string{"policy", "definition", "handles", "limits", "plugins", "approval"} {
		step := Step{Name: name, Outcome: "pass"}
		switch at := stage(i); {
		case refused != nil && at > p.stage:
			step.Outcome = "not_reached"
		case refused != nil && at == p.stage && refused.Code == policy.ApprovalPending:
			step = p.step(name, "ask", refused)
		case refused != nil && at == p.stage:
			step = p.step(name, "deny", refused)
		case p.wouldDeny != nil && at == p.wouldDeny.stage:
			step = p.step(name, "would_deny", p.wouldDeny)
		}
		steps = append(steps, step)
	}
	return steps
}

func (p *passage) step(name, outcome string, r *refusal) Step {
	return Step{Name: name, Outcome: outcome, Code: string(r.Code), Rule: r.Rule, RuleAt: p.position(r.Rule), Reason: r.forOperator()}
}
