package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/approval"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// Denial is why a call may not go ahead, with what only the gate knows about it.
type Denial struct {
	policy.Denial
	Failure error // if set, the client gets this as a JSON-RPC error
	// Set while a person can be waited for.
	Query   *approval.Query
	Request *approval.Request
	Opened  bool // by this call

	stage      Stage  // set on one that report mode let through
	kept       string // Reason as the log may keep it, where that differs
	note       string // for the person who decides
	approvalID string
	retryAfter time.Duration
	cause      error // for the operator, never the agent
}

func byPolicy(d *policy.Denial) *Denial {
	if d == nil {
		return nil
	}
	return &Denial{Denial: *d}
}

func deny(code policy.Code, rule, format string, args ...any) *Denial {
	return &Denial{Denial: policy.Denial{Code: code, Rule: rule, Reason: fmt.Sprintf(format, args...)}}
}

// ErrFrozen is the cause with which a freeze cancels a call's context.
var ErrFrozen = wire.Errorf(wire.CodeRefused, "the operator has frozen this grant's calls; the request may still have run")

func cancelledByFreeze(ctx context.Context) bool {
	return ctx.Err() != nil && errors.Is(context.Cause(ctx), ErrFrozen)
}

// frozen takes nil for a freeze that is no longer at hand.
func frozen(f *grant.Freeze) *Denial {
	if f != nil && f.Restored {
		return deny(policy.Frozen, "", "the gateway is frozen because %s, and revocations may be missing. This call did not run. Do not retry until the operator lifts the freeze.", f.Reason)
	}
	return deny(policy.Frozen, "", "the operator has frozen this grant's calls. This call did not run. Do not retry until the operator lifts the freeze.")
}

func (d *Decision) waitedOn() string {
	if d.Waited == nil {
		return ""
	}
	return d.Waited.approvalID
}

func (d *Decision) pending(rule, note string) *Denial {
	p := deny(policy.ApprovalPending, rule,
		"%s needs a person's approval, and has not run. Repeat the same call later, with exactly the same arguments: it will join this request.", d.Tool)
	if p.note, p.approvalID = note, cmp.Or(d.Record.ApprovalID, d.waitedOn()); p.approvalID != "" {
		p.Reason += " The request is " + p.approvalID + "."
	}
	p.Reason = strings.TrimSpace(p.Reason + " " + note)
	return p
}

func (d *Decision) unavailable(what string, err error) *Denial {
	if errors.Is(err, context.Canceled) {
		return deny(policy.Unavailable, "", "the call was cancelled before it ran.")
	}
	d.gate.complain("call denied: the gateway cannot "+what, "grant", d.Grant.Name, "error", err)
	denial := cannot(what)
	denial.cause = err
	return denial
}

func cannot(what string) *Denial {
	return deny(policy.Unavailable, "", "the gateway cannot %s, so it forwards nothing. Retry later, and tell the operator if this lasts.", what)
}

// Unavailable denies a call whose grant cannot be known. It has no record, and so no id.
func Unavailable(what string) wire.Reply { return cannot(what).reply(new(Decision)) }

// NoRoom wraps the error of a Server that could not be started for want of room.
type NoRoom struct{ Err error }

func (e NoRoom) Error() string { return e.Err.Error() }
func (e NoRoom) Unwrap() error { return e.Err }

// Unreachable denies a call for its upstream's failure, which the client gets as it is.
func Unreachable(err error) *Denial {
	denial := deny(policy.Unavailable, "", "%v", err)
	if denial.Failure = err; errors.As(err, new(NoRoom)) {
		denial.Code = policy.CapacityReached
	}
	return denial
}

func (denial *Denial) forOperator() string {
	reason := cmp.Or(denial.kept, denial.Reason)
	if denial.cause == nil {
		return reason
	}
	return reason + " Cause: " + denial.cause.Error()
}

// reply words the denial of a tool call as its result, so that the model reads it.
func (denial *Denial) reply(d *Decision) wire.Reply {
	const key = "toolgate/decision"
	if denial.Failure != nil {
		return wire.Failure(denial.Failure)
	}
	decision := struct {
		ID         string      `json:"id"`
		Code       policy.Code `json:"code"`
		Rule       string      `json:"rule"`
		RetryAfter int64       `json:"retry_after_s,omitzero"`
		ApprovalID string      `json:"approval_id,omitzero"`
	}{d.Record.ID, denial.Code, denial.Rule, int64(math.Ceil(denial.retryAfter.Seconds())), denial.approvalID}
	if denial.Hidden {
		decision.Rule = policy.DefaultRule
	}
	if d.Method == "" {
		return wire.Reply{Result: failedResult("Policy violation: "+denial.Reason).WithMeta(key, rawjson.Encode(decision))}
	}
	failure := wire.Errorf(wire.CodeRefused, "%s", denial.Reason)
	failure.Data = rawjson.Empty.With(key, rawjson.Encode(decision))
	return wire.Failure(failure)
}

func failedResult(text string) rawjson.Value {
	return rawjson.Encode(map[string]any{"isError": true, "content": []map[string]string{{"type": "text", "text": text}}})
}
