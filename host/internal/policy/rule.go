package policy

import (
	"cmp"
	"slices"

	"github.com/toolgate-mcp/toolgate/host/internal/jsonc"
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

// evaluate reads the conditions only if the rule applies. The denial is for a fault.
func (r *rule) evaluate(c *Call) (applies bool, o outcome, d *Denial) {
	o, f := r.when.evaluate(c)
	if applies = o.holds(); applies {
		o, f = r.conditions.evaluate(c)
	}
	if f != nil {
		return false, o, f.denial(c, r.pointer, r.onDeny)
	}
	return applies, o, nil
}

func (r *rule) require(c *Call) *Denial {
	applies, o, d := r.evaluate(c)
	if applies && !o.holds() {
		return argumentDenial(c, r.pointer, o.explain(), r.onDeny)
	}
	return d
}

func (r *rule) forbid(c *Call) *Denial {
	applies, o, d := r.evaluate(c)
	if applies && o.holds() {
		return argumentDenial(c, r.pointer, "the policy forbids "+slices.Concat(r.when, r.conditions).describe(), r.onDeny)
	}
	return d
}

func (r *rule) unconditional() bool { return len(r.when)+len(r.conditions) == 0 }
