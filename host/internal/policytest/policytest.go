// Package policytest runs made-up calls through the real gate, on state that is kept
// nowhere and a clock that the caller sets.
package policytest

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/policy/schema"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/gate"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/handle"
	"github.com/toolgate-mcp/toolgate/host/internal/limit"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// upstreamTimeout is the default of an upstream's timeout.
const upstreamTimeout = 10 * time.Minute

// Trial is a gate whose calls share counters and handles. It serves one goroutine at a time.
type Trial struct {
	Now time.Time

	gate  *gate.Gate
	store *store.Store
}

// attempt is a made-up call, with what its upstream would say and do.
type attempt struct {
	Grant, Upstream, Session string
	Labels                   map[string]string
	Name                     string // the tool's
	Arguments                rawjson.Value
	Definition               rawjson.Value // the tool as the upstream lists it
	Schema                   *schema.Schema
	Result                   gate.Result
	Resumes                  bool
}

func (a *attempt) Tool(context.Context, string) (rawjson.Value, *schema.Schema, error) {
	return a.Definition, a.Schema, nil
}

// Process is one for all grants, the setting in which handles have most to do.
func (a *attempt) Process(context.Context) (string, error) { return "trial", nil }

// Verdict is what the gate made of a call.
type Verdict struct {
	Code      string `json:"code"` // "allow" or a denial code
	Rule      string `json:"rule,omitempty"`
	WouldDeny string `json:"would_deny,omitempty"`
	Reason    string `json:"reason,omitempty"`

	Reply     wire.Reply    `json:"-"` // what the agent gets
	Forwarded rawjson.Value `json:"-"` // the arguments that the upstream got
}

// New is a Trial in which nothing has happened. It must be closed.
func New(start time.Time) (*Trial, error) {
	scratch, err := store.Scratch()
	if err != nil {
		return nil, err
	}
	t := &Trial{Now: start, store: scratch}
	now := func() time.Time { return t.Now }
	t.gate = &gate.Gate{
		Counters: limit.Scratch(now), Handles: &handle.Registry{Store: scratch, Now: now}, Frozen: func(*grant.Grant) *grant.Freeze { return nil },
		Audit: discard{}, Log: slog.New(slog.DiscardHandler), Now: now,
	}
	return t, nil
}

// Close forgets what happened.
func (t *Trial) Close() { _ = t.store.Close() } // it holds nothing that could be lost

// nobodyWaits stops a call at the point where a person would be asked.
var nobodyWaits = func() <-chan struct{} {
	done := make(chan struct{})
	close(done)
	return done
}()

// evaluate judges a call by r, less the checks that drop picks.
func (t *Trial) evaluate(ctx context.Context, r gate.Rules, a *attempt, drop func(policy.Check) bool) *gate.Decision {
	r.Policy = r.Without(a.Name, drop)
	return t.gate.Evaluate(ctx, &gate.Target{Upstream: a.Upstream, Rules: &r, Timeout: upstreamTimeout}, gate.Call{
		Grant:   &grant.Grant{Name: a.Grant, ID: a.Grant, Upstream: a.Upstream, Labels: a.Labels},
		Session: a.Session, Tool: a.Name, Arguments: a.Arguments, Resumes: a.Resumes, Done: nobodyWaits,
	}, a)
}

// admit has no admission for a call that is denied.
func (t *Trial) admit(ctx context.Context, d *gate.Decision) (Verdict, *gate.Admission) {
	admission, denial := t.gate.Admit(ctx, d)
	var reply wire.Reply
	if denial != nil {
		reply = t.gate.Refuse(ctx, d, denial)
	}
	v := verdictOf(&d.Record)
	v.Reply = reply
	return v, admission
}

// finish gives an admitted call its upstream's answer.
func (t *Trial) finish(ctx context.Context, v Verdict, a *gate.Admission, result gate.Result) Verdict {
	reply, err := t.gate.Finish(ctx, a, result)
	if err != nil {
		reply = wire.Failure(err)
	}
	switch o := a.Outcome; {
	case o.Status == "withheld":
		v = Verdict{Code: o.Code, Rule: o.Rule, Reason: o.Reason}
	case o.Code != "" && v.WouldDeny == "":
		v.WouldDeny, v.Rule, v.Reason = o.Code, o.Rule, o.Reason
	}
	v.Reply, v.Forwarded = reply, a.Arguments()
	return v
}

// discard stands in for the audit log.
type discard struct{}

func (discard) Decide(*audit.Decision) error  { return nil }
func (discard) Conclude(*audit.Outcome) error { return nil }

var notSent = gate.Result{Err: errors.New("the call did not reach the upstream"), NotSent: true}

func verdictOf(d *audit.Decision) Verdict {
	v := Verdict{Code: d.Code, Rule: d.Rule, WouldDeny: d.WouldDeny, Reason: d.Reason}
	if d.Decision == audit.Allow {
		v.Code = audit.Allow
	}
	return v
}

func textResult(text string) rawjson.Value {
	return rawjson.Encode(map[string]any{"content": []map[string]string{{"type": "text", "text": text}}})
}

var emptyResult = rawjson.Value(`{"content":[]}`)
