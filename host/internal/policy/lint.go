package policy

import (
	"slices"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson/jsonc"
)

type linter struct {
	*Policy
	problems *diag.Problems
}

// Lint warns of what is legal but probably wrong. It is silent wherever it is unsure.
func (p *Policy) Lint() (problems diag.Problems) {
	l := linter{p, &problems}
	l.checkLimits(p.root.Get("all_tools").Get("limits"))
	for _, n := range p.root.Get("tools").Members() {
		l.checkTool(n)
	}
	for _, entry := range p.handleEntries() {
		l.checkHandleRule(entry)
	}
	return inFileOrder(problems)
}

func inFileOrder(problems diag.Problems) diag.Problems {
	slices.SortStableFunc(problems, func(a, b diag.Problem) int { return comparePositions(a.Position, b.Position) })
	return problems
}

// handleEntries is the rules of every kind of handle, as written.
func (p *Policy) handleEntries() (entries []*jsonc.Node) {
	for _, kind := range p.root.Get("handles").Members() {
		for _, role := range []Role{Create, Use, Extend, Release, List} {
			entries = append(entries, kind.Get(string(role)).Elements()...)
		}
	}
	return entries
}

// oneOrMany is the elements of a list, or else n alone.
func oneOrMany(n *jsonc.Node) []*jsonc.Node {
	if n.Kind == rawjson.List {
		return n.Children
	}
	return []*jsonc.Node{n}
}

// whyUncallable completes "the tool is …". It is "" if a call can get past the tool's action.
func (l linter) whyUncallable(name string) string {
	switch deniedBy := l.tool(name).deniedBy; {
	case l.hiddenBy(name) != "":
		return "hidden"
	case deniedBy == "" || l.Report:
		return ""
	case deniedBy == DefaultRule:
		return `not under "tools", and so denied by default`
	}
	return "denied"
}

func (l linter) checkTool(n *jsonc.Node) {
	if l.hiddenBy(n.Name) != "" && l.tools[n.Name].deniedBy == "" {
		l.problems.Warn(n.NameAt, `%s is allowed here but hidden, so every call is denied; remove it here or from "hide"`, quote(n.Name))
		return
	}
	if why := l.whyUncallable(n.Name); why != "" {
		for _, member := range n.Members() {
			if member.Name != "action" && member.Name != "reason" && (member.Kind != rawjson.List || len(member.Children) > 0) {
				l.problems.Warn(member.NameAt, "%s has no effect, since %s is %s; remove it, or allow the tool", quote(member.Name), quote(n.Name), why)
			}
		}
		return
	}
	l.checkRequirements(n.Get("require"))
	for _, r := range slices.Concat(n.Get("deny_if").Elements(), n.Get("approve_if").Elements()) {
		l.canHold("this rule never matches", anyElement, r.Get("when"), r.Get("conditions"))
	}
	for _, r := range slices.Concat(n.Get("require").Elements(), n.Get("approve_if").Elements()) {
		l.checkComposed(r.Get("when"), r.Get("conditions"))
	}
	l.checkLimits(n.Get("limits"))
}

func (l linter) checkRequirements(list *jsonc.Node) {
	var always []*jsonc.Node // the conditions of rules that every call must pass
	for _, r := range list.Elements() {
		when, needed := r.Get("when"), r.Get("conditions")
		if len(needed.Children) == 0 {
			l.problems.Warn(needed.At, "a requirement without conditions passes every call; add one, or remove the rule")
		}
		if l.canHold("this rule never applies", anyElement, when) && l.canHold("no call passes this rule", everyElement, needed) && len(when.Elements()) == 0 {
			always = append(always, needed)
		}
	}
	if len(always) > 1 {
		l.checkClash("no call passes every requirement", everyElement, always)
	}
}

func (l linter) checkLimits(list *jsonc.Node) {
	for _, n := range list.Elements() {
		l.checkComposed(n.Get("when"))
		l.canHold("this limit never applies", anyElement, n.Get("when"))
		if increment, most := n.Get("increment").Count(maxWhole), n.Get("max").Count(maxWhole); increment > most {
			l.problems.Warn(n.Get("increment").At, `a call takes %d but "max" is %d, so none ever fits; lower "increment" or raise "max"`, increment, most)
		}
	}
}

func (l linter) checkHandleRule(n *jsonc.Node) {
	for _, name := range oneOrMany(n.Get("tool")) {
		if why := l.whyUncallable(name.Text()); why != "" {
			l.problems.Warn(name.At, "this handle rule never applies to %s, which is %s; correct the name, allow the tool or take it out here", quote(name.Text()), why)
		}
	}
	l.checkComposed(n.Get("when"), n.Get("success"))
	l.canHold("this handle rule never applies", anyElement, n.Get("when"))
	l.canHold("no call counts as a success", everyElement, n.Get("success"))
}
