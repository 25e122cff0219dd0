package policytest

import (
	"cmp"
	"slices"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/gate"
	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson/jsonc"
	"github.com/toolgate-mcp/toolgate/host/internal/rules"
)

// doubt is a rule that cannot be judged for one call.
type doubt struct {
	rule, why string
	codes     []policy.Code // the denials that it could give
}

// plan is how much of a policy can be applied to one recorded call.
type plan struct {
	doubts   []doubt
	disarmed []*jsonc.Node // conditional rules that read unknown values
	omit     gate.Omissions
}

func (p *plan) doubt(rule, why string, codes ...policy.Code) {
	p.doubts = append(p.doubts, doubt{rule, why, codes})
}

// couldGive reports whether a rule in doubt could deny with that code.
func (p *plan) couldGive(code string) bool {
	return slices.ContainsFunc(p.doubts, func(d doubt) bool { return slices.Contains(d.codes, policy.Code(code)) })
}

func (p *plan) couldDeny() bool {
	return slices.ContainsFunc(p.doubts, func(d doubt) bool { return len(d.codes) > 0 })
}

func (r *Replay) plan(d *audit.Decision, f facts) *plan {
	p := &plan{omit: gate.Omissions{Schema: true, Handles: true, Results: true}}
	tool := r.root.Get("tools").Get(d.Tool)
	p.disarm(f, tool.Get("require"), policy.ArgumentDenied)
	p.disarm(f, tool.Get("deny_if"), policy.ArgumentDenied)
	p.disarm(f, tool.Get("approve_if"), policy.ArgumentDenied, policy.ApprovalPending)
	p.disarm(f, tool.Get("limits"), policy.ArgumentDenied, policy.RateLimited)
	p.disarm(f, r.root.Get("all_tools").Get("limits"), policy.ArgumentDenied, policy.RateLimited)
	if rule := r.rules.ValidatesArguments(d.Tool); rule != "" {
		p.doubt(rule, "the log has no schemas", policy.ArgumentDenied)
	}
	if slices.Contains(r.rules.GuardRules(d.Tool), d.Rule) {
		p.doubt(d.Rule, "the log has no schemas", policy.PluginDenied)
	}
	switch code := policy.Code(d.Code); code {
	case policy.ToolChanged:
		p.doubt("pins", "the log has no tool definitions", code)
	case policy.Unavailable:
		p.doubt("availability", "the gateway or the upstream was failing", code)
	}
	blind := f.why
	if namesHandle := p.doubtHandles(r.root.Get("handles"), d.Tool); namesHandle {
		blind = cmp.Or(blind, "the log has no handles")
	}
	p.doubtPlugins(r.rules, d.Tool, blind)
	return p
}

func (p *plan) disarm(f facts, list *jsonc.Node, codes ...policy.Code) {
	for _, rule := range list.Elements() {
		if f.lacks(rule) {
			p.disarmed = append(p.disarmed, rule)
			p.doubt(rule.Pointer(), f.why, codes...)
		}
	}
}

func (p *plan) doubtHandles(kinds *jsonc.Node, tool string) (namesHandle bool) {
	isTool := func(n *jsonc.Node) bool { return n.Literal.Text() == tool }
	applies := func(rule *jsonc.Node) bool {
		return isTool(rule.Get("tool")) || slices.ContainsFunc(rule.Get("tool").Children, isTool)
	}
	for _, kind := range kinds.Members() {
		has := func(role policy.Role) bool { return slices.ContainsFunc(kind.Get(string(role)).Elements(), applies) }
		names := has(policy.Use) || has(policy.Extend) || has(policy.Release)
		if names || has(policy.Create) || has(policy.List) {
			p.doubt(kind.Pointer(), "the log has no handles", policy.ArgumentDenied, policy.NotOwner, policy.CapacityReached)
		}
		namesHandle = namesHandle || names
	}
	return namesHandle
}

// doubtPlugins takes why a plugin's input cannot be rebuilt, or "" if it can.
func (p *plan) doubtPlugins(r *rules.Rules, tool, blind string) {
	p.omit.Plugins = blind != ""
	for _, use := range r.Plugins(tool) {
		if p.omit.Plugins {
			p.doubt(use.Rule, blind, policy.PluginDenied, policy.PluginFailed, policy.ApprovalPending)
		} else if r.Plugin(use).ChecksResults() {
			p.doubt(use.Rule, "the log has no results")
		}
	}
}

// never is a "when" that holds for no call, since every grant has a name.
var never = rawjson.Value(`[{"path":"grant.name","op":"eq","value":""}]`)

// without is n as JSON in which some rules never apply. They keep their places,
// so that the pointers of the others stay true.
func without(n *jsonc.Node, disarmed []*jsonc.Node) rawjson.Value {
	if slices.Contains(disarmed, n) {
		return n.Value().With("when", never)
	}
	switch n.Kind {
	case rawjson.List:
		elements := make([]rawjson.Value, len(n.Children))
		for i, child := range n.Children {
			elements[i] = without(child, disarmed)
		}
		return rawjson.ListOf(elements)
	case rawjson.Object:
		object := rawjson.Empty
		for _, child := range n.Children {
			object = object.With(child.Name, without(child, disarmed))
		}
		return object
	}
	return n.Literal
}
