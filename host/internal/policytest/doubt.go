package policytest

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/gate"
	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

// doubt is a rule that cannot be judged for one call.
type doubt struct {
	rule, why string
	codes     []policy.Code // the denials that it could give
}

// doubts is what a policy cannot say of one recorded call.
type doubts struct {
	facts
	rules       *gate.Rules
	all         []doubt
	namesHandle bool
}

func doubtsOf(d *audit.Decision, r *gate.Rules) *doubts {
	u := &doubts{facts: factsOf(d), rules: r}
	if slices.Contains(r.GuardRules(d.Tool), d.Rule) {
		u.add(d.Rule, "the log has no schemas", policy.PluginDenied)
	}
	switch code := policy.Code(d.Code); code {
	case policy.ToolChanged:
		u.add("pins", "the log has no tool definitions", code)
	case policy.Unavailable:
		u.add("availability", "the gateway or the upstream was failing", code)
	}
	return u
}

// add returns true, for a check that is left out.
func (u *doubts) add(rule, why string, codes ...policy.Code) bool {
	if !slices.ContainsFunc(u.all, func(d doubt) bool { return d.rule == rule && d.why == why }) {
		u.all = append(u.all, doubt{rule, why, codes})
	}
	return true
}

// note reports whether a check must be left out.
func (u *doubts) note(check policy.Check) bool {
	switch check.Kind {
	case policy.ConditionCheck:
		return u.lacks(check) && u.add(check.Rule, u.why, policy.ArgumentDenied)
	case policy.ApprovalCheck:
		return u.lacks(check) && u.add(check.Rule, u.why, policy.ArgumentDenied, policy.ApprovalPending)
	case policy.LimitCheck:
		return u.lacks(check) && u.add(check.Rule, u.why, policy.ArgumentDenied, policy.RateLimited)
	case policy.SchemaCheck:
		return u.add(check.Rule, "the log has no schemas", policy.ArgumentDenied)
	case policy.HandleCheck:
		u.namesHandle = u.namesHandle || check.Role != policy.Create && check.Role != policy.List
		return u.add(check.Rule, "the log has no handles", policy.ArgumentDenied, policy.NotOwner, policy.CapacityReached)
	}
	if u.why != "" || u.namesHandle { // the plugin's input cannot be rebuilt
		return u.add(check.Rule, cmp.Or(u.why, "the log has no handles"), policy.PluginDenied, policy.PluginFailed, policy.ApprovalPending)
	}
	if u.rules.Modules[check.Plugin].ChecksResults() {
		u.add(check.Rule, "the log has no results")
	}
	return false
}

// couldGive reports whether a rule in doubt could deny with that code.
func (u *doubts) couldGive(code string) bool {
	return slices.ContainsFunc(u.all, func(d doubt) bool { return slices.Contains(d.codes, policy.Code(code)) })
}

func (u *doubts) couldDeny() bool {
	return slices.ContainsFunc(u.all, func(d doubt) bool { return len(d.codes) > 0 })
}

const redacted = `"[redacted]"`

// facts is what a record tells of a call's arguments.
type facts struct {
	arguments rawjson.Value   // with placeholders for what is unknown
	unknown   map[string]bool // by folded name
	clipped   bool            // not even the names and labels are sure
	why       string          // something is unknown; empty if nothing is
}

// factsOf knows an argument to be absent if the record does not name it.
func factsOf(d *audit.Decision) facts {
	f := facts{arguments: d.Arguments, unknown: map[string]bool{}}
	if d.Clipped {
		return facts{arguments: rawjson.Empty, clipped: true, why: "the record was too large to keep whole"}
	}
	why := "values were redacted"
	if d.Arguments == nil {
		f.arguments, why = rawjson.Empty, "values were not captured; set [audit] arguments = true"
		for _, name := range d.ArgumentNames {
			f.arguments = f.arguments.With(name, rawjson.Value(redacted))
		}
	}
	for name, value := range f.arguments.Members() {
		if bytes.Contains(value, []byte(redacted)) {
			f.unknown[rawjson.Fold(name)], f.why = true, why
		}
	}
	return f
}

// lacks reports whether a check reads something unknown.
func (f facts) lacks(check policy.Check) bool {
	if f.clipped {
		return check.Labels || len(check.Arguments) > 0
	}
	return slices.ContainsFunc(check.Arguments, func(name string) bool { return f.unknown[rawjson.Fold(name)] })
}
