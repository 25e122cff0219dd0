package gate

import (
	"context"
	"errors"

	"github.com/toolgate-mcp/toolgate/host/internal/approval"
	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/handle"
	"github.com/toolgate-mcp/toolgate/host/internal/limit"
	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

// Admission is a call that is on record as allowed, and holds what it has taken until Finish.
type Admission struct {
	*Decision
	Outcome audit.Outcome // set by Finish

	reservation limit.Reservation
	ticket      *handle.Ticket
	approved    *approval.Request
}

// Admit commits a decision's effects, all or none, and records that the call is allowed.
// A denial has taken nothing, and is not on record before Refuse.
func (g *Gate) Admit(ctx context.Context, d *Decision) (*Admission, *Denial) {
	if d.Denial != nil {
		return nil, d.Denial
	}
	a := &Admission{Decision: d}
	// In the order of the checks, so that a call that will be refused holds no quota meanwhile, and uses up no approval.
	for _, step := range [...]func(*Admission, context.Context) *Denial{
		(*Admission).takeHandles, (*Admission).takeQuota, (*Admission).takeApproval, (*Admission).connect, (*Admission).record,
	} {
		if denial := step(a, ctx); denial != nil {
			a.giveBack(ctx)
			return nil, denial
		}
	}
	return a, nil
}

// Arguments are those that were judged, and so those to send.
func (a *Admission) Arguments() rawjson.Value { return a.judged.Arguments }

// MustFinish reports whether the call creates, extends or releases a sandbox, and so must not be cancelled.
func (a *Admission) MustFinish() bool { return a.ticket != nil && a.ticket.Changes() }

func (a *Admission) takeQuota(ctx context.Context) *Denial {
	if len(a.wanted) == 0 {
		return nil
	}
	reservation, exceeded, err := a.gate.Counters.Reserve(ctx, a.wanted)
	a.reservation = reservation
	return a.enforce(a.overLimit(exceeded, err))
}

func (a *Admission) takeHandles(ctx context.Context) *Denial {
	if a.claim == nil || a.Resumes { // the running call has a ticket of its own
		return nil
	}
	ticket, denial, err := a.claim.Commit(ctx)
	if a.ticket = ticket; err != nil {
		return a.unavailable("check who owns what", err)
	}
	return byPolicy(denial)
}

func (a *Admission) takeApproval(ctx context.Context) *Denial {
	if a.Approval == nil || a.abandoned() { // then there is nobody to run it for
		return a.Approval
	}
	rule, q := a.Approval.Rule, a.query()
	request, opened, err := a.gate.Approvals.Ask(ctx, q)
	switch {
	case errors.Is(err, approval.ErrTooMany):
		return deny(policy.CapacityReached, rule, "%s needs a person's approval, but %d of your calls are waiting for one already. Wait until they are decided.", a.Tool, q.MaxPending)
	case errors.Is(err, approval.ErrSpent):
		return deny(policy.ApprovalDenied, rule, "this call to %s did not run: %v. Repeat it only if it must run again.", a.Tool, err)
	case err != nil:
		return a.unavailable("keep a request for approval", err)
	}
	switch a.Record.ApprovalID = request.ID; {
	case request.State == approval.Pending:
		pending := a.pending(rule, a.Approval.note)
		pending.Query, pending.Request, pending.Opened = q, request, opened
		return pending
	case request.State == approval.Denied && request.Note != "":
		return deny(policy.ApprovalDenied, rule, "a person refused this call to %s. Do not repeat it. Their note: %s", a.Tool, request.Note)
	case request.State != approval.Approved:
		return deny(policy.ApprovalDenied, rule, "a person refused this call to %s. Do not repeat it.", a.Tool)
	case a.abandoned(): // it left while the approval was being taken
		return deny(policy.ApprovalDenied, rule, "this call to %s was approved, but did not run because its client had gone.", a.Tool)
	}
	a.approved = request
	return nil
}

func (d *Decision) abandoned() bool {
	select {
	case <-d.Done:
		return true
	default:
		return false
	}
}

func (d *Decision) query() *approval.Query {
	arguments := d.judged.Arguments
	if arguments == nil {
		arguments = rawjson.Empty
	}
	return &approval.Query{
		Request: approval.Request{
			Grant: d.Grant.Name, Upstream: d.Target.Upstream, Tool: d.Tool, Arguments: d.Target.Rules.Redact(arguments), Rule: d.Approval.Rule, Reason: d.Approval.note,
		},
		GrantID: d.Grant.ID, Exact: arguments, Expiry: d.Target.ApprovalExpiry, MaxPending: d.Target.MaxPending, Joined: d.waitedOn(),
	}
}

// connect comes before the record, so that the log does not say allow of a call that has no server to go to.
func (a *Admission) connect(ctx context.Context) *Denial {
	if _, err := a.server.Process(ctx); err != nil {
		return Unreachable(err)
	}
	return nil
}

// giveBack is for a call that certainly did not reach the upstream.
func (a *Admission) giveBack(ctx context.Context) {
	ctx = context.WithoutCancel(ctx)
	if a.ticket != nil {
		if err := a.ticket.Cancel(ctx); err != nil {
			a.gate.complain("a call that did not run keeps its place until the store can be written", "grant", a.Grant.Name, "error", err)
		}
		a.ticket = nil
	}
	if err := a.gate.Counters.Refund(ctx, a.reservation); err != nil {
		a.gate.Log.Error("a call that did not run stays charged", "grant", a.Grant.Name, "error", err)
	}
}
