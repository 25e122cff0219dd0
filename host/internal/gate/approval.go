package gate

import (
	"cmp"
	"context"
	"errors"

	"github.com/toolgate-mcp/toolgate/host/internal/approval"
	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

// maxApprovalSize bounds what is stored for, and shown to, a person.
const maxApprovalSize = 1 << 20

// approve is the last check, so an approval is only used by a call that will run.
func (p *passage) approve(ctx context.Context) *refusal {
	rule, denial := p.Rules.Approval(&p.judged)
	if r := p.enforce(byPolicy(denial)); r != nil {
		return r
	}
	reason := p.Rules.ApprovalNote(p.Tool, rule)
	if rule == "" && p.asker != nil {
		rule, reason = p.asker.Rule, p.asker.Reason
	}
	rule = cmp.Or(rule, p.joinedRule) // a person's answer holds even if nothing would ask any more
	switch {
	case rule == "" || p.resumed:
		return nil
	case len(p.judged.Arguments) > maxApprovalSize:
		return refuse(policy.ApprovalDenied, rule, "%s needs a person's approval, and nobody can review more than 1 MiB of arguments. Send less.", p.Tool)
	case p.Approvals == nil || p.dry || p.Waiting.Err() != nil: // there is nobody to ask, or nobody to run it for
		return p.pending(rule, reason, p.joined)
	}
	arguments := p.judged.Arguments
	if arguments == nil {
		arguments = rawjson.Empty
	}
	p.question = &approval.Query{
		Request: approval.Request{Grant: p.Grant.Name, Upstream: p.Grant.Upstream, Tool: p.Tool, Arguments: p.Rules.Redact(arguments), Rule: rule, Reason: reason},
		GrantID: p.Grant.ID, Exact: arguments, Expiry: p.Approval.Expiry, MaxPending: p.Approval.MaxPending, Joined: p.joined,
	}
	return p.ask(ctx, p.question)
}

func (p *passage) ask(ctx context.Context, q *approval.Query) *refusal {
	request, opened, err := p.Approvals.Ask(ctx, q)
	switch {
	case errors.Is(err, approval.ErrTooMany):
		return refuse(policy.CapacityReached, q.Rule, "%s needs a person's approval, but %d of your calls are waiting for one already. Wait until they are decided.", p.Tool, q.MaxPending)
	case errors.Is(err, approval.ErrSpent):
		return refuse(policy.ApprovalDenied, q.Rule, "this call to %s did not run: %v. Repeat it only if it must run again.", p.Tool, err)
	case err != nil:
		return p.unavailable("keep a request for approval", err)
	}
	if opened {
		p.Opened(request)
	}
	p.approvalID = request.ID
	if request.State == approval.Pending {
		return p.pending(q.Rule, q.Reason, request.ID)
	}
	if request.State == approval.Approved {
		if p.Waiting.Err() != nil { // it left while the approval was being taken
			return refuse(policy.ApprovalDenied, q.Rule, "this call to %s was approved, but did not run because its client had gone.", p.Tool)
		}
		p.approved = request
		return nil
	}
	r := refuse(policy.ApprovalDenied, q.Rule, "a person refused this call to %s. Do not repeat it.", p.Tool)
	if request.Note != "" {
		r.Reason += " Their note: " + request.Note
	}
	return r
}

func (p *passage) pending(rule, reason, id string) *refusal {
	r := refuse(policy.ApprovalPending, rule,
		"%s needs a person's approval, and has not run. Repeat the same call later, with exactly the same arguments: it will join this request.", p.Tool)
	if id != "" {
		r.Reason += " The request is " + id + "."
	}
	if reason != "" {
		r.Reason += " " + reason
	}
	r.approvalID = id
	return r
}

// awaitPerson holds the call, free of charge, until a person has decided. It
// reports false if that takes longer than the hold, or the client has gone.
func (p *passage) awaitPerson(ctx context.Context) bool {
	p.refund(ctx)
	ctx, cancel := context.WithTimeout(ctx, p.Approval.Hold)
	defer cancel()
	defer context.AfterFunc(p.Waiting, cancel)()
	defer context.AfterFunc(p.Stopping, cancel)()
	return p.Approvals.Await(ctx, p.question, p.approvalID)
}

// judgeAgain starts over after a wait, with the grant and the policy as they are now.
func (p *passage) judgeAgain(ctx context.Context) (*passage, *refusal) {
	renewed, err := p.Renew()
	if err != nil {
		return p, unreachable(err)
	}
	next := p.begin(renewed)
	next.joined, next.joinedRule = p.approvalID, p.question.Rule
	return next, next.admit(ctx)
}
