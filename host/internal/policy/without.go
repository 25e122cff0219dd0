package policy

import "slices"

// CheckKind says which part of a policy a Check is.
type CheckKind int

// The kinds, in the order in which Without visits them.
const (
	ConditionCheck CheckKind = iota // require or deny_if
	ApprovalCheck                   // approve_if
	LimitCheck
	SchemaCheck
	HandleCheck
	PluginCheck
)

// Check is one rule that needs more than a tool's name to be judged.
type Check struct {
	Kind      CheckKind
	Rule      string
	Arguments []string   // the names of those that a condition or a limit reads
	Labels    bool       // whether it reads a label
	Role      Role       // of a HandleCheck, whose Rule is its kind's
	Plugin    *PluginUse // of a PluginCheck
}

func (c Check) reading(extra *path, lists ...conditions) Check {
	paths := []*path{extra}
	for _, one := range slices.Concat(lists...) {
		paths = append(paths, one.path)
	}
	for _, p := range paths {
		if p != nil && len(p.steps) > 0 {
			c.Arguments = append(c.Arguments, p.steps[0].name)
		}
		c.Labels = c.Labels || p != nil && p.label != ""
	}
	return c
}

func without[T any](items []T, drop func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), drop)
}

// Without is a policy for the calls of one tool, less the checks for which a trial lacks the facts.
func (p *Policy) Without(name string, drop func(Check) bool) *Policy {
	reduced, t := *p, *p.tool(name)
	dropRule := func(kind CheckKind) func(*rule) bool {
		return func(r *rule) bool { return drop(Check{Kind: kind, Rule: r.pointer}.reading(nil, r.when, r.conditions)) }
	}
	t.require, t.denyIf = without(t.require, dropRule(ConditionCheck)), without(t.denyIf, dropRule(ConditionCheck))
	t.approveIf = without(t.approveIf, dropRule(ApprovalCheck))
	t.limits = without(t.limits, func(l *Limit) bool {
		return drop(Check{Kind: LimitCheck, Rule: l.Rule}.reading(l.from, l.when))
	})
	if t.schemaBy != "" && drop(Check{Kind: SchemaCheck, Rule: t.schemaBy}) {
		t.schemaBy = ""
	}
	handles := without(p.handleRules[name], func(r *handleRule) bool { return drop(Check{Kind: HandleCheck, Rule: r.kind.Rule, Role: r.role}) })
	t.plugins = without(t.plugins, func(use *PluginUse) bool { return drop(Check{Kind: PluginCheck, Rule: use.Rule, Plugin: use}) })
	reduced.tools, reduced.handleRules = map[string]*tool{name: &t}, map[string][]*handleRule{name: handles}
	return &reduced
}
