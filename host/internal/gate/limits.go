package gate

import (
	"context"
	"slices"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/limit"
	"github.com/toolgate-mcp/toolgate/host/internal/policy"
)

// checkLimits works out the charges. Whether they fit is looked up only where that spares a limited
// caller's plugins or a write to the store, since Admit finds out anyway and a shared store is a round trip away.
func (d *Decision) checkLimits(ctx context.Context) *Denial {
	charges, denial := d.Target.Rules.Charges(&d.judged)
	if d.charges, d.wanted, d.looked = nil, nil, false; denial != nil || d.Resumes {
		return d.enforce(byPolicy(denial))
	}
	d.charges, d.wanted = charges, d.counters[:0]
	for i, charge := range charges {
		d.wanted = append(d.wanted, d.gate.counter(d.Target, d.Grant, d.Session, charge.Limit))
		d.wanted[i].Amount = charge.Amount
	}
	if len(d.Target.Rules.Plugins(d.Tool)) > 0 || d.claim.Reserves() || d.Target.Rules.Report {
		return d.lookAtLimits(ctx)
	}
	return nil
}

func (d *Decision) lookAtLimits(ctx context.Context) *Denial {
	if d.looked || len(d.wanted) == 0 {
		return nil
	}
	d.looked = true
	denial := d.enforce(d.overLimit(d.gate.Counters.Check(ctx, d.wanted)))
	if denial != nil {
		d.Stage = AtLimits
	}
	return denial
}

func (d *Decision) overLimit(exceeded *limit.Exceeded, err error) *Denial {
	if err != nil {
		return d.unavailable("count the call against its limits", err)
	} else if exceeded == nil {
		return nil
	}
	denial := byPolicy(d.charges[exceeded.Index].Denial(d.Tool, exceeded.RetryAfter))
	denial.retryAfter = exceeded.RetryAfter
	return denial
}

// counter names the counter behind a limit. The keys are stored, so their form
// is part of the data format.
func (g *Gate) counter(target *Target, holder *grant.Grant, session string, l *policy.Limit) limit.Charge {
	var owner, minter string
	switch l.Scope {
	case policy.ScopeGrant:
		owner = holder.ID
	case policy.ScopeSession:
		if owner = holder.ID + "/" + session; session != "" {
			minter = holder.ID
		}
	case policy.ScopePolicy:
		if owner = target.Rules.Source; g.PolicyRoot != "" {
			owner = strings.TrimPrefix(owner, g.PolicyRoot+"/")
		}
	case policy.ScopeServer:
		owner = target.Upstream
	}
	return limit.Charge{Key: string(l.Scope) + "\x00" + owner + "\x00" + l.Counter, Window: l.Window, Max: l.Max, Minter: minter}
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
func (g *Gate) Quotas(ctx context.Context, target *Target, holder *grant.Grant) ([]Quota, error) {
	var quotas []Quota
	var counters []limit.Charge
	for _, l := range target.Rules.Limits() {
		quota := Quota{Counter: l.Counter, Scope: l.Scope, Window: int64(l.Window.Seconds()), Max: l.Max}
		if l.Scope != policy.ScopeSession && !slices.Contains(quotas, quota) {
			quotas, counters = append(quotas, quota), append(counters, g.counter(target, holder, "", l))
		}
	}
	used, err := g.Counters.Usage(ctx, counters)
	for i := range used {
		quotas[i].Used = used[i]
	}
	return quotas, err
}
