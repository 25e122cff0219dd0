package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson/jsonc"
)

// CompareWith warns of the tools and argument paths that an upstream does not
// have. schemas holds the input schema of each of its tools.
func (p *Policy) CompareWith(upstream string, schemas map[string]rawjson.Value) diag.Problems {
	c := &comparison{upstream: upstream, schemas: schemas, tools: slices.Sorted(maps.Keys(schemas))}
	for _, n := range p.root.Get("hide").Elements() {
		if n.Text() != "*" {
			c.hasTool(n.Text(), n.At)
		}
	}
	c.checkPaths(p.root.Get("redact"), c.tools)
	c.checkPaths(p.root.Get("all_tools"), c.tools)
	c.checkGuards(p.sharedGuards, c.tools, false)
	for _, n := range p.root.Get("tools").Members() {
		if c.hasTool(n.Name, n.NameAt) {
			c.checkPaths(n, []string{n.Name})
			c.checkGuards(p.tools[n.Name].guards, []string{n.Name}, true)
		}
	}
	for _, entry := range p.handleEntries() {
		for _, name := range oneOrMany(entry.Get("tool")) {
			if c.hasTool(name.Text(), name.At) {
				c.checkPaths(entry, []string{name.Text()})
			}
		}
	}
	return inFileOrder(c.problems)
}

type comparison struct {
	upstream string
	schemas  map[string]rawjson.Value
	tools    []string
	problems diag.Problems
}

func (c *comparison) hasTool(name string, at diag.Position) bool {
	_, found := c.schemas[name]
	if !found {
		c.problems.Warn(at, "upstream %q has no tool %s; %s", c.upstream, quote(name), suggest(name, c.tools))
	}
	return found
}

func suggest(name string, known []string) string {
	if len(known) == 0 {
		return "correct or remove it"
	}
	return "the nearest is " + quote(diag.Nearest(name, known))
}

// checkPaths warns of each argument path under n that none of the tools has.
func (c *comparison) checkPaths(n *jsonc.Node, tools []string) {
	eachPath(n, func(p *path, at diag.Position) {
		if !p.ofGrant() && !p.ofResult {
			c.checkPath(p, at, tools)
		}
	})
}

// lacks starts a sentence that ends with an argument.
func (c *comparison) lacks(tools []string) string {
	if len(tools) == 1 {
		return fmt.Sprintf("%s of upstream %q has no argument", quote(tools[0]), c.upstream)
	}
	return fmt.Sprintf("no tool of upstream %q has the argument", c.upstream)
}

func (c *comparison) checkPath(p *path, at diag.Position, tools []string) {
	var shapes []shape
	for _, tool := range tools {
		shapes = append(shapes, shape{c.schemas[tool], c.schemas[tool]})
	}
	subject := c.lacks(tools)
	for _, s := range p.steps {
		next := enter(shapes, s)
		switch {
		case next.open:
			return
		case len(next.shapes) > 0:
			shapes = next.shapes
			continue
		case len(next.names) > 0 || s.from == "args":
			c.problems.Warn(at, "%s %s; %s", subject, p.text, suggest(s.name, next.names))
		default:
			c.problems.Warn(at, "%s %s, since %s is not %s with that in it; correct the path", subject, p.text, s.from, s.enters())
		}
		return
	}
}

// shape is a part of a JSON Schema, with the whole in which its $refs are found.
type shape struct{ schema, root rawjson.Value }

// entered is what schemas say of one step of a path.
type entered struct {
	shapes []shape  // of the value there
	names  []string // of the members that there are instead
	open   bool     // they leave it unsaid

	budget int
}

// maxSchemaVisits ends cycles of $ref. Past it, a step counts as unsaid.
const maxSchemaVisits = 256

func enter(shapes []shape, s step) *entered {
	e := &entered{budget: maxSchemaVisits * len(shapes)}
	for _, from := range shapes {
		e.visit(from, s)
	}
	return e
}

func (e *entered) visit(from shape, s step) {
	if e.budget--; e.budget < 0 {
		e.open = true
		return
	}
	branches := from.branches()
	for _, branch := range branches {
		e.visit(shape{branch, from.root}, s)
	}
	inner, wanted := from.schema.Get("properties"), "object"
	if s.name == "" {
		inner, wanted = from.schema.Get("items"), "array"
	}
	switch types := from.schema.Get("type"); {
	case types != nil && !strings.Contains(string(types), wanted):
	case inner == nil:
		e.open = e.open || len(branches) == 0
	case s.name == "":
		e.shapes = append(e.shapes, shape{inner, from.root})
	case inner.Get(s.name) != nil:
		e.shapes = append(e.shapes, shape{inner.Get(s.name), from.root})
	default:
		more := from.schema.Get("additionalProperties")
		e.open = e.open || more.True() || more.Kind() == rawjson.Object || from.schema.Get("patternProperties") != nil
		for name := range inner.Members() {
			e.names = append(e.names, name)
		}
	}
}

// branches is the schemas that s is built from. A $ref that leads nowhere gives an absent one.
func (s shape) branches() (all []rawjson.Value) {
	for _, key := range []string{"anyOf", "oneOf", "allOf"} {
		all = slices.AppendSeq(all, s.schema.Get(key).Elements())
	}
	if ref := s.schema.Get("$ref").Text(); ref != "" {
		target := s.root
		for name := range strings.SplitSeq(strings.TrimPrefix(ref, "#/"), "/") {
			target = target.Get(name)
		}
		all = append(all, target)
	}
	return all
}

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
