package policytest

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/gate"
	"github.com/toolgate-mcp/toolgate/host/internal/policy"
)

// Unknown is the code of a call whose denial is gone, but which a rule that
// could not be judged might deny.
const Unknown = "unknown"

// Replay judges past decisions, oldest first, by a new policy. It passes over those that are of no tool call.
type Replay struct {
	trial    *Trial
	rules    *gate.Rules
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
func NewReplay(r *gate.Rules) (*Replay, error) {
	t, err := New(time.Unix(0, 0))
	if err != nil {
		return nil, err
	}
	return &Replay{trial: t, rules: r, unjudged: map[[2]string]int64{}}, nil
}

// Close frees the Replay.
func (r *Replay) Close() { r.trial.Close() }

// Charge counts a call against the limits, and leaves it out of the summary.
func (r *Replay) Charge(ctx context.Context, d *audit.Decision) {
	if d.IsToolCall() {
		r.run(ctx, d)
	}
}

// Judge is how the new policy differs on a call, or nil if it is not known to.
func (r *Replay) Judge(ctx context.Context, d *audit.Decision) *Change {
	if !d.IsToolCall() {
		return nil
	}
	now, unknown := r.run(ctx, d)
	r.summary.Calls++
	was := verdictOf(d)
	if now.Code == string(policy.ToolDenied) { // nothing else is read before that
		unknown.all = nil
	}
	for _, doubt := range unknown.all {
		r.unjudged[[2]string{doubt.rule, doubt.why}]++
	}
	code := policyCode(was, now)
	same, open := code == now.Code && was.WouldDeny == now.WouldDeny, now.Code == audit.Allow && unknown.couldDeny()
	mayStand := unknown.couldGive(code) || now.Code == audit.Allow && unknown.couldGive(was.WouldDeny)
	switch {
	case same && !open:
		r.summary.Unchanged++
		return nil
	case same || mayStand:
		r.summary.Undecided++
		return nil
	case open && now.WouldDeny == "":
		now = Verdict{Code: Unknown}
	}
	r.summary.Changed++
	return &Change{ID: d.ID, Time: d.Time, Grant: d.Grant, Tool: d.Tool, Was: was, Now: now}
}

func (r *Replay) run(ctx context.Context, d *audit.Decision) (Verdict, *doubts) {
	if d.Time.After(r.trial.Now) {
		r.trial.Now = d.Time
	}
	unknown := doubtsOf(d, r.rules)
	call := &attempt{Grant: d.Grant, Upstream: d.Upstream, Session: d.Session, Labels: d.Labels, Name: d.Tool, Arguments: unknown.arguments, Resumes: d.Resumes}
	decision := r.trial.evaluate(ctx, *r.rules, call, unknown.note)
	if d.Decision == audit.Allow && d.ApprovalID != "" {
		decision.Approval = nil // a person has said yes
	}
	v, admission := r.trial.admit(ctx, decision)
	if admission != nil && d.Decision == audit.Deny && unknown.couldDeny() { // neither policy is known to let it through, so it takes no quota
		r.trial.finish(ctx, v, admission, notSent)
	}
	return v, unknown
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

// Summary covers the calls that Judge has seen.
func (r *Replay) Summary() Summary {
	s := r.summary
	for key, calls := range r.unjudged {
		s.Unjudged = append(s.Unjudged, Unjudged{key[0], key[1], calls})
	}
	slices.SortFunc(s.Unjudged, func(a, b Unjudged) int { return cmp.Or(cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Why, b.Why)) })
	return s
}
