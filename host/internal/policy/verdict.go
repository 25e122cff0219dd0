package policy

import (
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// Verdict is what the policy says of a tool before any argument is known: hidden,
// deny, require_approval, conditional or allow, and the rule that says so.
func (p *Policy) Verdict(name string) (verdict, pointer string) {
	t := p.tool(name)
	if by := p.hiddenBy(name); by != "" {
		return "hidden", by
	}
	if by := always(t.deniedBy, t.denyIf); by != "" {
		return "deny", by
	}
	if by := always(t.approvalBy, t.approveIf); by != "" {
		return "require_approval", by
	}
	if pointer = DefaultRule; t != p.unlisted {
		pointer = string(jsontext.Pointer("/tools").AppendToken(name))
	}
	checks := len(t.require) + len(t.denyIf) + len(t.approveIf) + len(t.limits) + len(t.plugins) + len(p.handleRules[name])
	if checks > 0 || t.schemaBy != "" {
		return "conditional", pointer
	}
	return "allow", pointer
}

// always is the action, or else the first of the rules, that holds for every call; or "".
func always(action string, rules []*rule) (pointer string) {
	if i := slices.IndexFunc(rules, (*rule).unconditional); action == "" && i >= 0 {
		return rules[i].pointer
	}
	return action
}
