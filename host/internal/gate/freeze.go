package gate

import (
	"context"
	"errors"
	"sync"

	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

var errFrozen = wire.Errorf(wire.CodeRefused, "the operator has frozen this grant's calls; the request may still have run")

// running is the calls that a freeze would cancel.
type running struct {
	mu    sync.Mutex
	calls map[*runningCall]struct{}
}

type runningCall struct {
	grant  *grant.Grant
	cancel context.CancelCauseFunc
}

// track comes before the check for a freeze, so that none can pass between the two.
func (g *Gate) track(ctx context.Context, grant *grant.Grant) (context.Context, *runningCall) {
	ctx, cancel := context.WithCancelCause(ctx)
	c := &runningCall{grant, cancel}
	g.running.mu.Lock()
	defer g.running.mu.Unlock()
	if g.running.calls == nil {
		g.running.calls = map[*runningCall]struct{}{}
	}
	g.running.calls[c] = struct{}{}
	return ctx, c
}

func (g *Gate) untrack(c *runningCall) {
	c.cancel(nil)
	g.running.mu.Lock()
	defer g.running.mu.Unlock()
	delete(g.running.calls, c)
}

// CancelFrozen cancels the running calls that a freeze covers. Those that create,
// extend or release a sandbox go on once sent, so that the books stay true.
func (g *Gate) CancelFrozen() {
	g.running.mu.Lock()
	defer g.running.mu.Unlock()
	for c := range g.running.calls {
		if g.Frozen(c.grant) != nil {
			c.cancel(errFrozen)
		}
	}
}

func cancelledByFreeze(ctx context.Context) bool {
	return ctx.Err() != nil && errors.Is(context.Cause(ctx), errFrozen)
}

// checkOpen is the checks that come before the policy, and that report mode does not soften.
func (p *passage) checkOpen() *refusal {
	if p.Frozen != nil {
		if f := p.Frozen(p.Grant); f != nil {
			return frozen(f)
		}
	}
	if p.Rules.Fault != nil {
		r := refuse(policy.Unavailable, "", "this grant's rules do not load, so the gateway forwards nothing. Tell the operator, who can see why in 'toolgate status'.")
		r.cause = p.Rules.Fault
		return r
	}
	return nil
}

// frozen takes nil for a freeze that is no longer at hand.
func frozen(f *grant.Freeze) *refusal {
	if f != nil && f.Restored {
		return refuse(policy.Frozen, "", "the gateway is frozen because %s, and revocations may be missing. This call did not run. Do not retry until the operator lifts the freeze.", f.Reason)
	}
	return refuse(policy.Frozen, "", "the operator has frozen this grant's calls. This call did not run. Do not retry until the operator lifts the freeze.")
}

func interrupted(tool string) *refusal {
	return refuse(policy.Frozen, "", "the operator has frozen this grant's calls, so %s was cancelled. It may have run in part. Do not retry until the operator lifts the freeze.", tool)
}
