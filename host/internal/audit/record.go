// Package audit is the decision log: JSON Lines in numbered segments, each
// record chained to the one before by a keyed hash. One process writes, and any
// number read meanwhile. docs/audit.md describes the format.
package audit

import (
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// Decision is the gateway's verdict on one call.
type Decision struct {
	ID            string            `json:"id"`   // set by Decide
	Time          time.Time         `json:"time"` // set by Decide
	Grant         string            `json:"grant"`
	Upstream      string            `json:"upstream"`
	Tool          string            `json:"tool"`
	Decision      string            `json:"decision"` // Allow or Deny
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
	Arguments     wire.Value        `json:"arguments,omitzero"` // absent unless values are captured
	Labels        map[string]string `json:"labels,omitempty"`
	Resumes       bool              `json:"-"`                // it lets a running call go on, and so gets no outcome of its own
	Clipped       bool              `json:"clipped,omitzero"` // set on reading, if something was too long to record whole
}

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
	Latency  time.Duration `json:"-"`
}

// storedOutcome is an Outcome as JSON, which has no type for a duration.
type storedOutcome struct {
	plainOutcome
	Microseconds int64 `json:"latency_us"`
}

type plainOutcome Outcome

// MarshalJSON gives the members that the log holds.
func (o Outcome) MarshalJSON() ([]byte, error) {
	return json.Marshal(storedOutcome{plainOutcome(o), o.Latency.Microseconds()})
}

// UnmarshalJSON is the reverse of MarshalJSON.
func (o *Outcome) UnmarshalJSON(data []byte) error {
	var stored storedOutcome
	err := json.Unmarshal(data, &stored)
	*o = Outcome(stored.plainOutcome)
	o.Latency = time.Duration(stored.Microseconds) * time.Microsecond
	return err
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
}

// The types of record. Readers pass over types that they do not know.
const (
	typeSegment  = "segment"
	typeDecision = "decision"
	typeOutcome  = "outcome"
	typeAct      = "act"
)

// Agents choose much of a record, so every part has a bound. Together, and with
// every byte escaped, they stay below maxLine.
const (
	maxName      = 128
	maxText      = 512
	maxReason    = 2048
	maxNames     = 64
	maxArguments = 64 << 10
	maxLine      = 1 << 20
)

// fields builds the members that are particular to a type of record, each after
// a comma. It is written out because reflection would cost more than the write.
type fields struct {
	data    []byte
	clipped bool
}

func (f fields) key(name string) fields {
	f.data = append(append(append(f.data, `,"`...), name...), `":`...)
	return f
}

func (f fields) raw(text string) fields {
	f.data = append(f.data, text...)
	return f
}

func (f fields) quote(text string, limit int) fields {
	if len(text) > limit {
		text, f.clipped = diag.Clip(text, limit), true
	}
	f.data = wire.AppendQuote(f.data, text)
	return f
}

func (f fields) text(name, value string) fields { return f.key(name).quote(value, maxText) }

func (f fields) optional(name, value string, limit int) fields {
	if value == "" {
		return f
	}
	return f.key(name).quote(value, limit)
}

func (f fields) number(name string, value int64) fields {
	f = f.key(name)
	f.data = strconv.AppendInt(f.data, value, 10)
	return f
}

func (f fields) argumentNames(names []string) fields {
	if len(names) == 0 {
		return f
	}
	f.clipped = f.clipped || len(names) > maxNames
	f = f.key("argument_names")
	separator := "["
	for _, name := range names[:min(len(names), maxNames)] {
		f, separator = f.raw(separator).quote(name, maxName), ","
	}
	return f.raw("]")
}

// arguments records all of the values or none, since part of them could be
// taken for the whole.
func (f fields) arguments(values wire.Value) fields {
	if len(values) > maxArguments {
		f.clipped = true
	} else if len(values) > 0 {
		f = f.key("arguments")
		f.data = append(f.data, values...)
	}
	return f
}

// labels leaves out a label with a long name, since clipped names could repeat.
func (f fields) labels(labels map[string]string) fields {
	names := make([]string, 0, 8)
	for name := range labels {
		if len(name) <= maxName {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	names = names[:min(len(names), maxNames)]
	f.clipped = f.clipped || len(names) < len(labels)
	if len(names) == 0 {
		return f
	}
	f = f.key("labels")
	separator := "{"
	for _, name := range names {
		f, separator = f.raw(separator).quote(name, maxName).raw(":").quote(labels[name], maxText), ","
	}
	return f.raw("}")
}

func (f fields) done() []byte {
	if f.clipped {
		f = f.key("clipped").raw("true")
	}
	return f.data
}

func (d *Decision) appendFields(dst []byte) []byte {
	return fields{data: dst}.
		text("grant", d.Grant).
		text("upstream", d.Upstream).
		text("tool", d.Tool).
		text("decision", d.Decision).
		text("code", d.Code).
		text("rule", d.Rule).
		optional("reason", d.Reason, maxReason).
		optional("would_deny", d.WouldDeny, maxText).
		optional("rule_at", d.RuleAt, maxText).
		optional("policy_hash", d.PolicyHash, maxText).
		optional("session", d.Session, maxText).
		optional("client", d.Client, maxText).
		optional("approval_id", d.ApprovalID, maxText).
		argumentNames(d.ArgumentNames).
		arguments(d.Arguments).
		labels(d.Labels).
		done()
}

func (o *Outcome) appendFields(dst []byte) []byte {
	return fields{data: dst}.
		text("decision_id", o.Decision).
		text("status", o.Status).
		number("latency_us", o.Latency.Microseconds()).
		optional("code", o.Code, maxText).
		optional("rule", o.Rule, maxText).
		optional("reason", o.Reason, maxReason).
		done()
}

func (a *Act) appendFields(dst []byte) []byte {
	f := fields{data: dst}.
		text("actor", a.Actor).
		text("action", a.Action).
		optional("subject", a.Subject, maxText).
		optional("detail", a.Detail, maxReason)
	if !a.Time.IsZero() {
		f = f.text("acted_at", a.Time.UTC().Format(timeLayout))
	}
	return f.done()
}
