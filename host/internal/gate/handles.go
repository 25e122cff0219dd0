package gate

import (
	"context"
	"slices"

	"github.com/toolgate-mcp/toolgate/host/internal/handle"
	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// claimHandles checks ownership, and reserves a place for what the call creates.
func (p *passage) claimHandles(ctx context.Context) *refusal {
	if p.Omit.Handles {
		return nil
	}
	steps, denial := p.Rules.Steps(&p.judged)
	if p.resumed { // the running call holds the reservations
		steps = slices.DeleteFunc(steps, func(s policy.Step) bool { return s.Role == policy.Create })
		for i := range steps {
			steps[i].Role = policy.Use
		}
	}
	if len(steps) == 0 {
		return byPolicy(denial)
	}
	caller := handle.Caller{Grant: p.Grant.Name, GrantID: p.Grant.ID, Upstream: p.Grant.Upstream, Timeout: p.Timeout}
	var err error
	if slices.ContainsFunc(steps, func(s policy.Step) bool { return s.Kind.InProcess }) {
		if caller.Process, err = p.Upstream.Process(ctx); err != nil {
			return unreachable(err)
		}
	}
	if !p.dry && !p.Rules.Report && slices.ContainsFunc(steps, policy.Step.Reserves) && p.reserve(ctx, true) != nil {
		if r := p.refuseOverLimit(ctx, caller, steps); r != nil {
			return r
		}
	}
	return p.admitSteps(ctx, caller, steps, p.dry)
}

func (p *passage) admitSteps(ctx context.Context, caller handle.Caller, steps []policy.Step, dry bool) *refusal {
	claim, denial, err := p.Handles.Check(ctx, caller, steps)
	if claim != nil {
		p.named = claim.Named
	}
	if claim != nil && !dry {
		p.ticket, denial, err = claim.Commit(ctx)
	}
	if err != nil {
		return p.unavailable("check who owns what", err)
	}
	return byPolicy(denial)
}

// refuseOverLimit denies in the usual order a call that its limits will not let
// through, without committing a place for it first: denied calls are free, so they
// must not keep the store writing. It is nil if the quota has returned meanwhile.
func (p *passage) refuseOverLimit(ctx context.Context, caller handle.Caller, steps []policy.Step) *refusal {
	defer p.refund(ctx)
	if r := p.admitSteps(ctx, caller, steps, true); r != nil {
		return r
	}
	return p.reserve(ctx, false)
}

// namedHandle is the "handle" of a plugin's input.
func (p *passage) namedHandle() rawjson.Value {
	if p.named == nil {
		return nil
	}
	h := p.named
	return rawjson.Empty.With("id", rawjson.Quote(h.IDs[0])).With("attributes", h.Attributes)
}

// settleHandles records the outcome and filters listings. The reply is empty if none came.
func (p *passage) settleHandles(ctx context.Context, reply wire.Reply) (wire.Reply, *refusal) {
	if p.ticket == nil {
		return reply, nil
	}
	ctx = context.WithoutCancel(ctx)
	err := p.ticket.Settle(ctx, &p.judged, reply)
	var unreadable string
	if err == nil && reply.Result != nil {
		reply.Result, unreadable, err = p.ticket.Filter(ctx, reply.Result)
	}
	switch {
	case err != nil:
		r := p.unavailable("record who owns what", err)
		r.Reason = p.Tool + " ran and was charged, but the gateway cannot record who owns what, so its result is withheld. Tell the operator."
		return reply, r
	case unreadable != "":
		return reply, refuse(policy.ResultWithheld, unreadable,
			"%s ran and was charged, but its result is withheld: it is not a listing in which the gateway can tell whose each entry is. Tell the operator.", p.Tool)
	}
	return reply, nil
}

func (p *passage) cancelHandles(ctx context.Context) {
	if p.ticket == nil {
		return
	}
	if err := p.ticket.Cancel(context.WithoutCancel(ctx)); err != nil {
		p.complaints.Do(func() {
			p.Log.Warn("a call that did not run keeps its place until the store can be written", "grant", p.Grant.Name, "error", err)
		})
	}
	p.ticket = nil
}
