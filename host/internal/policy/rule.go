package policy

import (
	"cmp"
	"slices"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson/jsonc"
)

// rule is an entry of require, deny_if or approve_if.
type rule struct {
	pointer    string
	when       conditions
	conditions conditions
	onDeny     string
}

// readRules gives the tool's reason to rules without an on_deny.
func readRules(list *jsonc.Node, over quantifier, reason string, redacted []*path) []*rule {
	var rules []*rule
	for _, n := range list.Elements() {
		if n.Object("conditions", "when", "on_deny") {
			rules = append(rules, &rule{
				pointer:    n.Pointer(),
				when:       readConditions(n.Get("when"), anyElement, redacted),
				conditions: readConditions(n.Need("conditions", `[{"path": "args.name", "op": "eq", "value": "x"}]`), over, redacted),
				onDeny:     cmp.Or(n.Get("on_deny").Text(), reason),
			})
		}
	}
	return rules
}

// triggers reports whether the rule applies and its conditions come to on: no for
// require, and yes for the others. It reads them only if the rule may apply. The
// denial is for a fault, or for an answer that depends on the form of some text.
func (r *rule) triggers(c *Input, on truth) (_ bool, o outcome, d *Denial) {
	when, f := r.when.weigh(c)
	if when.truth != no {
		o, f = r.conditions.weigh(c)
	}
	switch {
	case f != nil:
	case when.truth == no || o.truth != on && o.truth != ambiguous:
		return false, o, nil
	case when.truth == ambiguous:
		f = when.ambiguity()
	case o.truth == ambiguous:
		f = o.ambiguity()
	default:
		return true, o, nil
	}
	return false, o, f.denial(c, r.pointer, r.onDeny)
}

func (r *rule) require(c *Input) *Denial {
	unmet, o, d := r.triggers(c, no)
	if unmet {
		return argumentDenial(c, r.pointer, o.explain(), r.onDeny)
	}
	return d
}

func (r *rule) forbid(c *Input) *Denial {
	met, _, d := r.triggers(c, yes)
	if met {
		return argumentDenial(c, r.pointer, "the policy forbids "+slices.Concat(r.when, r.conditions).describe(), r.onDeny)
	}
	return d
}

func (r *rule) unconditional() bool { return len(r.when)+len(r.conditions) == 0 }
