package gate

import (
	"cmp"
	"context"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// Result is what came of sending a call.
type Result struct {
	Reply   wire.Reply // empty if none came
	Err     error
	NotSent bool // the upstream has certainly not seen it
	Latency time.Duration
}

// Finish settles the call's handles, has its result judged, and records the outcome. It
// returns what the agent gets. An error is the upstream's failure.
func (g *Gate) Finish(ctx context.Context, a *Admission, r Result) (wire.Reply, error) {
	if r.NotSent {
		a.giveBack(ctx)
	}
	reply, withheld := a.settleHandles(ctx, r.Reply)
	switch {
	case r.Err == nil && withheld == nil:
		reply, withheld = a.checkResult(ctx, reply)
	case r.Err != nil && cancelledByFreeze(ctx):
		withheld = deny(policy.Frozen, "", "the operator has frozen this grant's calls, so %s was cancelled. It may have run in part. Do not retry until the operator lifts the freeze.", a.Tool)
	}
	r.Reply = reply
	a.conclude(r, withheld)
	if withheld != nil && (r.Err == nil || withheld.Code == policy.Frozen) {
		return withheld.reply(a.Decision), nil
	}
	return reply, r.Err
}

// settleHandles records the outcome and filters listings.
func (a *Admission) settleHandles(ctx context.Context, reply wire.Reply) (wire.Reply, *Denial) {
	if a.ticket == nil {
		return reply, nil
	}
	if ctx.Err() != nil || a.MustFinish() {
		ctx = context.WithoutCancel(ctx)
	}
	err := a.ticket.Settle(ctx, &a.judged, reply)
	var unreadable string
	if err == nil && reply.Result != nil {
		reply.Result, unreadable, err = a.ticket.Filter(ctx, reply.Result)
	}
	switch {
	case err != nil:
		withheld := a.unavailable("record who owns what", err)
		withheld.Reason = a.Tool + " ran and was charged, but the gateway cannot record who owns what, so its result is withheld. Tell the operator."
		return reply, withheld
	case unreadable != "":
		return reply, deny(policy.ResultWithheld, unreadable,
			"%s ran and was charged, but its result is withheld: it is not a listing in which the gateway can tell whose each entry is. Tell the operator.", a.Tool)
	}
	return reply, nil
}

// conclude cannot undo a tool that has run, so a failure to write is only logged; the next decision will meet it too.
func (a *Admission) conclude(r Result, withheld *Denial) {
	o := &a.Outcome
	switch o.Decision, o.Status, o.Latency = a.Record.ID, "ok", r.Latency; {
	case r.NotSent:
		o.Status, o.Reason = "not_sent", r.Err.Error()
	case r.Err != nil:
		o.Status, o.Reason = "unknown", r.Err.Error()
	case withheld != nil:
		o.Status = "withheld"
	case r.Reply.Error != nil:
		o.Status = "error"
	case r.Reply.Result.Get("isError").True():
		o.Status = "tool_error"
	}
	if withheld = cmp.Or(withheld, a.WouldDeny); withheld != nil {
		o.Code, o.Rule, o.Reason = string(withheld.Code), withheld.Rule, withheld.forOperator()
	}
	if err := a.gate.Audit.Conclude(o); err != nil {
		a.gate.Log.Error("an outcome was not recorded", "decision", o.Decision, "error", err)
	}
}
