// Package audit is the decision log: JSON Lines in numbered segments, each
// record chained to the one before by a keyed hash. One process writes, and any
// number read meanwhile. docs/audit.md describes the format.
package audit

import (
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/diag/credential"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

// Decision is the gateway's verdict on one request.
type Decision struct {
	ID            string            `json:"id"`   // set by Decide
	Time          time.Time         `json:"time"` // set by Decide
	Grant         string            `json:"grant"`
	Upstream      string            `json:"upstream"`
	Tool          string            `json:"tool"`             // or, with a Method, the resource's URI or the prompt's name
	Method        string            `json:"method,omitempty"` // empty for tools/call
	Decision      string            `json:"decision"`         // Allow or Deny
	Code          string            `json:"code"`
	Rule          string            `json:"rule"`
	Reason        string            `json:"reason,omitempty"`
	WouldDeny     string            `json:"would_deny,omitempty"`
	RuleAt        string            `json:"rule_at,omitempty"` // file:line:column
	PolicyHash    string            `json:"policy_hash,omitempty"`
	Session       string            `json:"session,omitempty"`
	Client        string            `json:"client,omitempty"` // the remote address
	ApprovalID    string            `json:"approval_id,omitempty"`
	ArgumentNames []string          `json:"argument_names,omitempty"`
	Arguments     rawjson.Value     `json:"arguments,omitzero"` // absent unless values are captured
	Labels        map[string]string `json:"labels,omitempty"`
	Resumes       bool              `json:"resumes,omitzero"` // it lets a running call go on, and so gets no outcome of its own
	Count         int64             `json:"count,omitzero"`   // of the refused requests that the record stands for
	Clipped       bool              `json:"clipped,omitzero"` // set on reading, if something was too long to record whole
}

// IsToolCall reports whether the record is of one call of a tool.
func (d *Decision) IsToolCall() bool { return d.Method == "" && d.Count == 0 }

// Requests is how many requests the record stands for.
func (d *Decision) Requests() int64 { return max(d.Count, 1) }

// AwaitsOutcome reports whether the request is one whose outcome is recorded: an allowed call of a tool.
func (d *Decision) AwaitsOutcome() bool { return d.Decision == Allow && d.IsToolCall() && !d.Resumes }

// The values of Decision.Decision.
const (
	Allow = "allow"
	Deny  = "deny"
)

// Outcome is what became of an allowed call.
type Outcome struct {
	Decision string        `json:"decision_id"`
	Status   string        `json:"status"` // ok, tool_error, error, not_sent, unknown or withheld
	Code     string        `json:"code,omitempty"`
	Rule     string        `json:"rule,omitempty"`
	Reason   string        `json:"reason,omitempty"`
	Redacted []string      `json:"redacted,omitempty"` // the plugins that changed the result
	Clipped  bool          `json:"clipped,omitzero"`   // set on reading
	Latency  time.Duration `json:"-"`
	// Microseconds is Latency as the log has it, since JSON has no type for a duration. It is set on reading.
	Microseconds int64 `json:"latency_us"`
}

// Act is something that an administrator, or the gateway itself, did.
type Act struct {
	Time    time.Time `json:"acted_at,omitzero"` // when it was done, if that was before it is noted
	Actor   string    `json:"actor"`
	Action  string    `json:"action"`
	Subject string    `json:"subject,omitempty"`
	Detail  string    `json:"detail,omitempty"`
}

// NotedAct is an Act as it is read from the log.
type NotedAct struct {
	ID    string    `json:"id"`
	Noted time.Time `json:"time"`
	Act
	Clipped bool `json:"clipped,omitzero"`
}

// The types of record. Readers pass over types that they do not know.
const (
	typeSegment  = "segment"
	typeDecision = "decision"
	typeOutcome  = "outcome"
	typeAct      = "act"
)

// oldResumeReason is all that marks a retry in a record of format 1.
const oldResumeReason = "The client answered the questions of a running call."

// decision is the decision in a frame, or nil if it is damaged.
func (r *Reader) decision(f frame) *Decision {
	d := decode[Decision](r, f)
	if d != nil && d.Decision == Allow && d.WouldDeny == "" && d.Reason == oldResumeReason {
		d.Resumes = true
	}
	return d
}

// appendFields puts first what explains the decision, so that names and labels are what a full record loses.
func (d *Decision) appendFields(dst []byte) []byte {
	f := fields{data: dst}
	f.text("grant", d.Grant, maxText)
	f.text("upstream", d.Upstream, maxName)
	f.text("tool", credential.Mask(d.Tool), maxText)
	f.text("decision", d.Decision, maxWord)
	f.text("code", d.Code, maxWord)
	f.text("rule", d.Rule, maxText)
	f.optional("method", credential.Mask(d.Method), maxWord)
	f.flag("resumes", d.Resumes)
	if d.Count != 0 {
		f.number("count", d.Count)
	}
	f.optional("would_deny", d.WouldDeny, maxWord)
	f.optional("rule_at", d.RuleAt, maxText)
	f.optional("policy_hash", d.PolicyHash, maxName)
	f.optional("session", credential.Mask(d.Session), maxName)
	f.optional("client", d.Client, maxWord)
	f.optional("approval_id", d.ApprovalID, maxWord)
	f.prose("reason", d.Reason)
	f.labels(d.Labels)
	f.names("argument_names", d.ArgumentNames)
	f.arguments(d.Arguments)
	return f.done()
}

func (o *Outcome) appendFields(dst []byte) []byte {
	f := fields{data: dst}
	f.text("decision_id", o.Decision, maxWord)
	f.text("status", o.Status, maxWord)
	f.number("latency_us", o.Latency.Microseconds())
	f.optional("code", o.Code, maxWord)
	f.optional("rule", o.Rule, maxText)
	f.prose("reason", o.Reason)
	f.names("redacted", o.Redacted)
	return f.done()
}

func (a *Act) appendFields(dst []byte) []byte {
	f := fields{data: dst}
	f.text("actor", a.Actor, maxText)
	f.text("action", a.Action, maxName)
	f.optional("subject", credential.Mask(a.Subject), maxText)
	f.prose("detail", a.Detail)
	if !a.Time.IsZero() {
		f.text("acted_at", a.Time.UTC().Format(timeLayout), maxWord)
	}
	return f.done()
}
