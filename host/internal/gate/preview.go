package gate

import (
	"context"
	"slices"

	"github.com/toolgate-mcp/toolgate/host/internal/auth"
	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/rules"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

// stage is one of admit's checks, in their order.
type stage int

const (
	atPolicy stage = iota
	atDefinition
	atHandles
	atLimits
	atPlugins
	atApproval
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
	return Step{Name: name, Outcome: outcome, Code: string(r.Code), Rule: r.Rule, RuleAt: p.position(r.Rule), Reason: p.forOperator(r)}
}

// previewReserve is reserve without the taking.
func (p *passage) previewReserve(ctx context.Context, charges []policy.Charge, wanted []store.Charge) *refusal {
	used, err := p.Counters.Usage(ctx, wanted)
	if err != nil {
		return p.unavailable("read its counters", err)
	}
	for i, charge := range charges {
		if charge.Amount > charge.Limit.Max-used[i] {
			r := byPolicy(charge.Denial(p.Tool, charge.Limit.Window))
			r.Reason += " (That wait is the most that it can be.)"
			return r
		}
	}
	return nil
}

// Quota is how much of a counter is used.
type Quota struct {
	Counter string       `json:"counter"`
	Scope   policy.Scope `json:"scope"`
	Window  int64        `json:"window_s"`
	Max     int64        `json:"max"`
	Used    int64        `json:"used"`
}

// Quotas is a grant's use of its policy's counters. Those of sessions are left
// out, since a grant has many.
func (g *Gate) Quotas(ctx context.Context, grant *auth.Grant, r *rules.Rules) ([]Quota, error) {
	call := &Call{Grant: grant, Rules: r}
	var quotas []Quota
	var counters []store.Charge
	for _, limit := range r.Limits() {
		quota := Quota{Counter: limit.Counter, Scope: limit.Scope, Window: int64(limit.Window.Seconds()), Max: limit.Max}
		if limit.Scope != policy.ScopeSession && !slices.Contains(quotas, quota) {
			quotas, counters = append(quotas, quota), append(counters, g.counter(call, limit))
		}
	}
	used, err := g.Counters.Usage(ctx, counters)
	for i := range used {
		quotas[i].Used = used[i]
	}
	return quotas, err
}
