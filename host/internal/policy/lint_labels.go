package policy

import (
	"slices"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson/jsonc"
)

// CompareLabels warns of each path to a label that is not among those that grants have.
func (p *Policy) CompareLabels(known []string) (problems diag.Problems) {
	eachPath(p.root, func(read *path, at diag.Position) {
		if read.label != "" && !slices.Contains(known, read.label) {
			problems.Warn(at, "no grant has the label %s, so %s is always missing; %s", quote(read.label), read.text, suggest(read.label, known))
		}
	})
	return inFileOrder(problems)
}

// freeText is the keys under which a string is never a path.
var freeText = []string{"value", "default", "on_deny", "reason", "counter", "plugins", "tool", "omit"}

// namesItsMembers is the keys under which the names of members are the author's.
var namesItsMembers = []string{"tools", "handles", "weights", "remember"}

// eachPath visits the paths that are written under n.
func eachPath(n *jsonc.Node, visit func(*path, diag.Position)) {
	if n == nil {
		return
	}
	if p, ok := parsePath(n.Literal.Text()); ok {
		visit(p, n.At)
	}
	for _, child := range n.Children {
		if slices.Contains(namesItsMembers, n.Name) || !slices.Contains(freeText, child.Name) {
			eachPath(child, visit)
		}
	}
}
