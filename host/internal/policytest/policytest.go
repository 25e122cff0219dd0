// Package policytest runs made-up calls through the real gate, on state that is kept
// nowhere and a clock that the caller sets.
package policytest

import (
	"context"
	"log/slog"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/approval"
	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/gate"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/handle"
	"github.com/toolgate-mcp/toolgate/host/internal/limit"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/rules"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
	"github.com/toolgate-mcp/toolgate/host/internal/upstream"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// upstreamTimeout is the default of an upstream's timeout.
const upstreamTimeout = 10 * time.Minute

// Trial is a gate whose calls share counters and handles. It serves one goroutine at a time.
type Trial struct {
	Now time.Time

	gate  *gate.Gate
	store *store.Store
	last  lastRecord
}

// Call is a made-up call, with what its upstream would do.
type Call struct {
	Grant, Upstream, Session string
	Labels                   map[string]string
	Tool                     string
	Arguments                rawjson.Value
	Definition               rawjson.Value // the tool as the upstream lists it
	Reply                    wire.Reply
	Failure                  error // in place of a Reply
	Omit                     gate.Omissions
	Resumed                  bool // it answers the questions of a running call
}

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
		Counters: limit.Scratch(now), Handles: &handle.Registry{Store: scratch, Now: now},
		Audit: &t.last, Log: slog.New(slog.DiscardHandler), Now: now,
	}
	return t, nil
}

// Close forgets what happened.
func (t *Trial) Close() { _ = t.store.Close() } // it holds nothing that could be lost

// Call judges one call by r.
func (t *Trial) Call(ctx context.Context, r *rules.Rules, c *Call) Verdict {
	server := &madeUpstream{call: c}
	call := &gate.Call{
		Tool: c.Tool, Arguments: c.Arguments, Rules: r, Session: c.Session, Omit: c.Omit,
		Grant:    &grant.Grant{Name: c.Grant, ID: c.Grant, Upstream: c.Upstream, Labels: c.Labels},
		Upstream: server, Timeout: upstreamTimeout, Lifetime: ctx,
		Approval: config.Approvals{Expiry: time.Hour, MaxPending: 1}, Waiting: ctx, Stopping: ctx,
	}
	var reply wire.Reply
	var err error
	if c.Resumed {
		reply, _ = t.gate.Resume(ctx, call)
	} else if reply, err = t.gate.Call(ctx, call); err != nil {
		reply = wire.Failure(err)
	}
	v := t.last.verdict
	v.Reply, v.Forwarded = reply, server.got
	return v
}

// callApproved is Call where a person says yes, if asked, and the agent repeats the call.
func (t *Trial) callApproved(ctx context.Context, r *rules.Rules, c *Call) (Verdict, error) {
	var asked *approval.Request
	t.gate.Approvals = &approval.Desk{Store: t.store, Now: t.gate.Now}
	t.gate.Opened = func(request *approval.Request) { asked = request }
	defer func() { t.gate.Approvals = nil }()
	if v := t.Call(ctx, r, c); asked == nil {
		return v, nil
	}
	if _, err := t.gate.Approvals.Decide(ctx, asked.ID, true, "", ""); err != nil {
		return Verdict{}, err
	}
	return t.Call(ctx, r, c), nil
}

// lastRecord stands in for the audit log.
type lastRecord struct{ verdict Verdict }

func (l *lastRecord) Decide(d *audit.Decision) error {
	l.verdict = verdictOf(d)
	return nil
}

func (l *lastRecord) Conclude(o *audit.Outcome) error {
	switch {
	case o.Status == "withheld":
		l.verdict = Verdict{Code: o.Code, Rule: o.Rule, Reason: o.Reason}
	case o.Code != "" && l.verdict.WouldDeny == "":
		l.verdict.WouldDeny, l.verdict.Rule, l.verdict.Reason = o.Code, o.Rule, o.Reason
	}
	return nil
}

func verdictOf(d *audit.Decision) Verdict {
	v := Verdict{Code: d.Code, Rule: d.Rule, WouldDeny: d.WouldDeny, Reason: d.Reason}
	if d.Decision == audit.Allow {
		v.Code = audit.Allow
	}
	return v
}

type madeUpstream struct {
	call *Call
	got  rawjson.Value
}

func (u *madeUpstream) Definition(context.Context, string) (*upstream.Tool, error) {
	return upstream.NewTool(u.call.Definition), nil
}

// Process is one for all grants, the setting in which handles have most to do.
func (u *madeUpstream) Process(context.Context) (string, error) { return "trial", nil }

func (u *madeUpstream) Forward(_ context.Context, arguments rawjson.Value) (wire.Reply, error) {
	u.got = arguments
	if u.call.Failure != nil {
		return wire.Reply{}, u.call.Failure
	}
	return u.call.Reply, nil
}

func textResult(text string) rawjson.Value {
	return rawjson.Encode(map[string]any{"content": []map[string]string{{"type": "text", "text": text}}})
}

var emptyResult = rawjson.Value(`{"content":[]}`)
