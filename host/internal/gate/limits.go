package gate

import (
	"context"
	"slices"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/limit"
	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/rules"
)

// reserve takes from all of the call's counters, or from none. A dry run takes nothing.
func (p *passage) reserve(ctx context.Context, dry bool) *refusal {
	charges, denial := p.Rules.Charges(&p.judged)
	if denial != nil || len(charges) == 0 || p.resumed {
		return byPolicy(denial)
	}
	wanted := make([]limit.Charge, len(charges))
	for i, charge := range charges {
		wanted[i] = p.counter(p.Call, charge.Limit)
		wanted[i].Amount = charge.Amount
	}
	if dry {
		return p.previewReserve(ctx, charges, wanted)
	}
	reservation, exceeded, err := p.Counters.Reserve(ctx, wanted)
	if err != nil {
		return p.unavailable("count the call against its limits", err)
	}
	if exceeded != nil {
		r := byPolicy(charges[exceeded.Index].Denial(p.Tool, exceeded.RetryAfter))
		r.retryAfter = exceeded.RetryAfter
		return r
	}
	p.reservation = &reservation
	return nil
}

// previewReserve is reserve without the taking.
func (p *passage) previewReserve(ctx context.Context, charges []policy.Charge, wanted []limit.Charge) *refusal {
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

// counter names the counter behind a limit. The keys are stored, so their form
// is part of the data format.
func (g *Gate) counter(c *Call, l *policy.Limit) limit.Charge {
	var owner, minter string
	switch l.Scope {
	case policy.ScopeGrant:
		owner = c.Grant.ID
	case policy.ScopeSession:
		if owner = c.Grant.ID + "/" + c.Session; c.Session != "" {
			minter = c.Grant.ID
		}
	case policy.ScopePolicy:
		if owner = c.Rules.Source; g.PolicyRoot != "" {
			owner = strings.TrimPrefix(owner, g.PolicyRoot+"/")
		}
	case policy.ScopeServer:
		owner = c.Grant.Upstream
	}
	return limit.Charge{
		Key:    string(l.Scope) + "\x00" + owner + "\x00" + l.Counter,
		Window: l.Window,
		Max:    l.Max,
		Minter: minter,
	}
}

// refund gives back the quota and capacity of a call that certainly did not reach the upstream.
func (p *passage) refund(ctx context.Context) {
	p.cancelHandles(ctx)
	if p.reservation == nil {
		return
	}
	if err := p.Counters.Refund(context.WithoutCancel(ctx), *p.reservation); err != nil {
		p.Log.Warn("a call that did not run stays charged", "grant", p.Grant.Name, "error", err)
	}
	p.reservation = nil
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
func (g *Gate) Quotas(ctx context.Context, grant *grant.Grant, r *rules.Rules) ([]Quota, error) {
	call := &Call{Grant: grant, Rules: r}
	var quotas []Quota
	var counters []limit.Charge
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
