package policy

import (
	"bytes"
	"slices"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson/jsonc"
)

// maxCompared bounds the conditions on one path that are compared with each other.
const maxCompared = 16

// clause is a condition as compiled and as written.
type clause struct {
	*condition
	op      string
	operand *jsonc.Node
}

func readClause(n *jsonc.Node, over quantifier) clause {
	return clause{readCondition(readAnyPath, n, over), readOperator(n.Get("op")).name, n.Get("value")}
}

// canHold warns, with the consequence, if the conditions of lists cannot all hold.
func (l linter) canHold(consequence string, over quantifier, lists ...*jsonc.Node) bool {
	for _, list := range lists {
		for _, n := range list.Elements() {
			c := readClause(n, over)
			if !l.checkList(consequence, c) {
				return false
			}
		}
	}
	return l.checkClash(consequence, over, lists)
}

// checkComposed warns of text whose usual spelling would be denied as ambiguous.
// Under deny_if that is what the rule is for.
func (l linter) checkComposed(lists ...*jsonc.Node) {
	for _, list := range lists {
		for _, n := range list.Elements() {
			c := readClause(n, anyElement)
			if !c.decomposed {
				continue
			}
			for _, value := range oneOrMany(c.operand) {
				composed, _ := compose(value.Value())
				if both, _ := c.judge(composed); !bytes.Equal(composed, value.Value()) && (both == ambiguous || c.op != "in" && c.op != "not_in") {
					l.problems.Warn(value.At, "this text is not in Unicode's composed form (NFC), so a call that has the same letters as usually typed is denied; retype it, or list both forms")
				}
			}
		}
	}
}

// checkList looks at the operand of in and not_in, and reports whether c can hold.
func (l linter) checkList(consequence string, c clause) bool {
	values := c.operand.Children
	switch {
	case c.op != "in" && c.op != "not_in":
	case len(values) == 0 && c.op == "in":
		if c.path.fansOut() && c.over == everyElement {
			consequence = "only an empty " + c.path.text + " passes"
		}
		l.problems.Warn(c.operand.At, `%s, since the list of "in" is empty; fill it in, or remove the rule`, consequence)
		return false
	case len(values) == 0:
		l.problems.Warn(c.operand.At, `the list of "not_in" is empty, so it excludes nothing; fill it in, or remove the condition`)
	case slices.ContainsFunc(values, func(v *jsonc.Node) bool { return v.Kind != values[0].Kind }):
		l.problems.Warn(c.operand.At, `this list mixes types, so "8" differs from 8 here though a server may read them alike; keep to one type`)
	}
	return true
}

// checkClash compares conditions on the same path. Those with [*] are left out,
// since different elements or an empty list may satisfy them.
func (l linter) checkClash(consequence string, over quantifier, lists []*jsonc.Node) bool {
	byPath := map[string][]clause{}
	for _, list := range lists {
		for _, n := range list.Elements() {
			c := readClause(n, over)
			if c.path.fansOut() || len(byPath[c.path.text]) == maxCompared {
				continue
			}
			same := append(byPath[c.path.text], c)
			if byPath[c.path.text] = same; len(same) > 1 && !satisfiable(same) {
				l.problems.Warn(n.At, "%s: all conditions must hold, and this one on %s contradicts an earlier one (from line %d); correct it, or use \"in\" for alternatives",
					consequence, c.path.text, same[0].operand.At.Line)
				return false
			}
		}
	}
	return true
}

// satisfiable is false only if no value, nor the lack of one, meets all of same.
func satisfiable(same []clause) bool {
	if !slices.ContainsFunc(same, func(c clause) bool { return c.ifMissing == no }) {
		return true
	}
	meetsAll := func(candidate *jsonc.Node) bool { return meets(candidate.Value(), same) }
	for _, c := range same {
		switch {
		case c.op == "exists" && !c.operand.Flag():
			return false
		case c.op == "eq":
			return meetsAll(c.operand)
		case c.op == "in":
			return slices.ContainsFunc(c.operand.Children, meetsAll)
		}
	}
	return boundsLeaveRoom(same)
}

func meets(v rawjson.Value, clauses []clause) bool {
	return !slices.ContainsFunc(clauses, func(c clause) bool {
		holds, f := c.test(v)
		return !holds || f != nil
	})
}

func boundsLeaveRoom(same []clause) bool {
	for _, low := range same {
		for _, high := range same {
			if low.op != "gt" && low.op != "gte" || high.op != "lt" && high.op != "lte" {
				continue
			}
			order := numberOperand(low.operand).compare(numberOperand(high.operand))
			if order > 0 || order == 0 && !meets(low.operand.Literal, same) {
				return false
			}
		}
	}
	return true
}
