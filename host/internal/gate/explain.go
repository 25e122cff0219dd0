package gate

import "context"

// Step is what one check makes of a call.
type Step struct {
	Name    string `json:"name"`
	Outcome string `json:"outcome"` // pass, deny, would_deny, ask or not_reached
	Code    string `json:"code,omitzero"`
	Rule    string `json:"rule,omitzero"`
	RuleAt  string `json:"rule_at,omitzero"`
	Reason  string `json:"reason,omitzero"`
}

// Steps explains a decision that will not be admitted.
func (d *Decision) Steps(ctx context.Context) (steps []Step) {
	if d.Denial == nil {
		d.Denial = d.lookAtLimits(ctx)
	}
	for i, name := range []string{"policy", "definition", "handles", "limits", "plugins", "approval"} {
		step := Step{Name: name, Outcome: "pass"}
		switch at := Stage(i); {
		case at > d.Stage:
			step.Outcome = "not_reached"
		case at == d.Stage && d.Denial != nil:
			step = d.step(name, "deny", d.Denial)
		case at == AtApproval && d.Approval != nil:
			step = d.step(name, "ask", d.Approval)
		case d.WouldDeny != nil && at == d.WouldDeny.stage:
			step = d.step(name, "would_deny", d.WouldDeny)
		}
		steps = append(steps, step)
	}
	return steps
}

func (d *Decision) step(name, outcome string, denial *Denial) Step {
	return Step{Name: name, Outcome: outcome, Code: string(denial.Code), Rule: denial.Rule, RuleAt: d.position(denial.Rule), Reason: denial.forOperator()}
}
