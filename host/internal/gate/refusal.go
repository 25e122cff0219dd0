package gate

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/upstream"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// refusal is a denial with what only the gate knows about it.
type refusal struct {
	policy.Denial
	stage      stage  // set on one that report mode let through
	kept       string // Reason as the log may keep it, where that differs
	approvalID string
	retryAfter time.Duration
	cause      error // for the operator, never the agent
	failure    error // if set, the client gets this as a JSON-RPC error
}

func byPolicy(d *policy.Denial) *refusal {
	if d == nil {
		return nil
	}
	return &refusal{Denial: *d}
}

func refuse(code policy.Code, rule, format string, args ...any) *refusal {
	return &refusal{Denial: policy.Denial{Code: code, Rule: rule, Reason: fmt.Sprintf(format, args...)}}
}

func (p *passage) unavailable(what string, err error) *refusal {
	if errors.Is(err, context.Canceled) {
		return refuse(policy.Unavailable, "", "the call was cancelled before it ran.")
	}
	p.complaints.Do(func() { p.Log.Error("call denied: the gateway cannot "+what, "grant", p.Grant.Name, "error", err) })
	r := cannot(what)
	r.cause = err
	return r
}

func cannot(what string) *refusal {
	return refuse(policy.Unavailable, "", "the gateway cannot %s, so it forwards nothing. Retry later, and tell the operator if this lasts.", what)
}

// Unavailable denies a call whose grant cannot be known. It has no record, and so no id.
func Unavailable(what string) wire.Reply { return cannot(what).reply("") }

// unreachable refuses a call for its upstream's failure, or for want of room to start it.
func unreachable(err error) *refusal {
	r := refuse(policy.Unavailable, "", "%v", err)
	if upstream.NoRoom(err) {
		r.Code = policy.CapacityReached
	}
	r.failure = err
	return r
}

// reply words the refusal as a tool result, so that the model reads it.
func (r *refusal) reply(id string) wire.Reply {
	if r.failure != nil {
		return wire.Failure(r.failure)
	}
	return wire.Reply{Result: failedResult("Policy violation: "+r.Reason).WithMeta(decisionKey, r.decision(id))}
}

// asError words the refusal of a request that has no tool result.
func (r *refusal) asError(id string) wire.Reply {
	if r.failure != nil {
		return wire.Failure(r.failure)
	}
	failure := wire.Errorf(wire.CodeRefused, "%s", r.Reason)
	failure.Data = rawjson.Empty.With(decisionKey, r.decision(id))
	return wire.Failure(failure)
}

const decisionKey = "toolgate/decision"

func (r *refusal) decision(id string) rawjson.Value {
	decision := struct {
		ID         string      `json:"id"`
		Code       policy.Code `json:"code"`
		Rule       string      `json:"rule"`
		RetryAfter int64       `json:"retry_after_s,omitzero"`
		ApprovalID string      `json:"approval_id,omitzero"`
	}{id, r.Code, r.Rule, int64(math.Ceil(r.retryAfter.Seconds())), r.approvalID}
	if r.Hidden {
		decision.Rule = policy.DefaultRule
	}
	return rawjson.Encode(decision)
}

func failedResult(text string) rawjson.Value {
	return rawjson.Encode(map[string]any{"isError": true, "content": []map[string]string{{"type": "text", "text": text}}})
}

// sometimes keeps a fault that meets every call from flooding the log.
type sometimes struct{ last atomic.Int64 }

func (s *sometimes) Do(log func()) {
	if now := time.Now().Unix(); s.last.Swap(now) != now {
		log()
	}
}
