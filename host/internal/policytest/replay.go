package policytest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/gate"
	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson/jsonc"
	"github.com/toolgate-mcp/toolgate/host/internal/rules"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// Unknown is the code of a call whose denial is gone, but which a rule that
// could not be judged might deny.
const Unknown = "unknown"

// maxVariants bounds the policies that are kept with some rules disarmed.
const maxVariants = 256

// Replay judges past decisions, oldest first, by a new policy. It passes over those that are of no tool call.
type Replay struct {
	trial    *Trial
	rules    *rules.Rules
	root     *jsonc.Node
	variants map[string]*rules.Rules // by the pointers of the disarmed rules
	summary  Summary
	unjudged map[[2]string]int64 // by rule and reason
}

// Change is a call that the new policy decides differently.
type Change struct {
	ID    string    `json:"id"`
	Time  time.Time `json:"time"`
	Grant string    `json:"grant"`
	Tool  string    `json:"tool"`
	Was   Verdict   `json:"was"`
	Now   Verdict   `json:"now"`
}

// Summary counts calls. Each is one of changed, unchanged and undecided.
type Summary struct {
	Calls     int64      `json:"calls"`
	Changed   int64      `json:"changed"`
	Unchanged int64      `json:"unchanged"`
	Undecided int64      `json:"undecided"` // only a rule that could not be judged might change them
	Unjudged  []Unjudged `json:"unjudged"`
}

// Unjudged is a rule that could not be judged for some calls.
type Unjudged struct {
	Rule  string `json:"rule"`
	Why   string `json:"why"`
	Calls int64  `json:"calls"`
}

// NewReplay is a Replay under r. It must be closed.
func NewReplay(r *rules.Rules) (*Replay, error) {
	text, err := rules.ReadPolicy(r.Source)
	if err != nil {
		return nil, err
	}
	if policy.Hash(text) != r.Hash {
		return nil, fmt.Errorf("%s changed while it was read; try again", r.File)
	}
	t, err := New(time.Unix(0, 0))
	if err != nil {
		return nil, err
	}
	return &Replay{
		trial: t, rules: r, root: jsonc.Read(r.File, text, new(diag.Problems)),
		variants: map[string]*rules.Rules{}, unjudged: map[[2]string]int64{},
	}, nil
}

// Close frees the Replay.
func (r *Replay) Close() { r.trial.Close() }

// Charge counts a call against the limits, and leaves it out of the summary.
func (r *Replay) Charge(ctx context.Context, d *audit.Decision) error {
	if !d.IsToolCall() {
		return nil
	}
	_, _, err := r.run(ctx, d)
	return err
}

// Judge is how the new policy differs on a call, or nil if it is not known to.
func (r *Replay) Judge(ctx context.Context, d *audit.Decision) (*Change, error) {
	if !d.IsToolCall() {
		return nil, nil
	}
	now, p, err := r.run(ctx, d)
	if err != nil {
		return nil, err
	}
	r.summary.Calls++
	was := verdictOf(d)
	if now.Code == string(policy.ToolDenied) { // nothing else is read before that
		p.doubts = nil
	}
	for _, doubt := range p.doubts {
		r.unjudged[[2]string{doubt.rule, doubt.why}]++
	}
	code := policyCode(was, now)
	same, open := code == now.Code && was.WouldDeny == now.WouldDeny, now.Code == audit.Allow && p.couldDeny()
	mayStand := p.couldGive(code) || now.Code == audit.Allow && p.couldGive(was.WouldDeny)
	switch {
	case same && !open:
		r.summary.Unchanged++
		return nil, nil
	case same || mayStand:
		r.summary.Undecided++
		return nil, nil
	case open && now.WouldDeny == "":
		now = Verdict{Code: Unknown}
	}
	r.summary.Changed++
	return &Change{ID: d.ID, Time: d.Time, Grant: d.Grant, Tool: d.Tool, Was: was, Now: now}, nil
}

func (r *Replay) run(ctx context.Context, d *audit.Decision) (Verdict, *plan, error) {
	f := factsOf(d)
	p := r.plan(d, f)
	variant, err := r.variant(p.disarmed)
	if err != nil {
		return Verdict{}, nil, err
	}
	if d.Time.After(r.trial.Now) {
		r.trial.Now = d.Time
	}
	call := &Call{
		Grant: d.Grant, Upstream: d.Upstream, Session: d.Session, Labels: d.Labels, Tool: d.Tool, Arguments: f.arguments,
		Reply: wire.Reply{Result: emptyResult}, Omit: p.omit, Resumed: d.Resumes,
	}
	if d.Decision == audit.Deny && p.couldDeny() { // neither policy is known to let it through, so it takes no quota
		call.Failure = gate.ErrNotSent
	}
	if d.Decision == audit.Allow && d.ApprovalID != "" {
		v, err := r.trial.callApproved(ctx, variant, call)
		return v, p, err
	}
	return r.trial.Call(ctx, variant, call), p, nil
}

// policyCode is the policy's part in a past verdict: it asked for a person,
// whether that person then refused or too many calls were waiting already.
func policyCode(was, now Verdict) string {
	queueFull := was.Code == string(policy.CapacityReached) && now.Code == string(policy.ApprovalPending) && was.Rule == now.Rule
	if was.Code == string(policy.ApprovalDenied) && now.Code != was.Code || queueFull {
		return string(policy.ApprovalPending)
	}
	return was.Code
}

// variant has no plugins loaded: where values are unknown, none are run.
func (r *Replay) variant(disarmed []*jsonc.Node) (*rules.Rules, error) {
	if len(disarmed) == 0 {
		return r.rules, nil
	}
	var key strings.Builder
	for _, rule := range disarmed {
		key.WriteString(rule.Pointer() + "\x00")
	}
	if known := r.variants[key.String()]; known != nil {
		return known, nil
	}
	p, problems := policy.Parse(r.rules.File, without(r.root, disarmed))
	if p == nil {
		return nil, problems
	}
	if len(r.variants) == maxVariants {
		clear(r.variants)
	}
	r.variants[key.String()] = &rules.Rules{Policy: p, Source: r.rules.Source}
	return r.variants[key.String()], nil
}

// Summary covers the calls that Judge has seen.
func (r *Replay) Summary() Summary {
	s := r.summary
	for key, calls := range r.unjudged {
		s.Unjudged = append(s.Unjudged, Unjudged{key[0], key[1], calls})
	}
	slices.SortFunc(s.Unjudged, func(a, b Unjudged) int { return cmp.Or(cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Why, b.Why)) })
	return s
}
