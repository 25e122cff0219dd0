package policy

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson/jsonc"
)

// guardPlugins are the bundled plugins that read only the arguments which their
// config names. An absent argument passes, so a misspelt name disarms them.
var guardPlugins = []string{"image-allowlist", "package-allowlist", "path-guard"}

// guard is a use of one of them.
type guard struct {
	plugin    string
	rule      string        // of its "arguments"
	arguments []*jsonc.Node // each is a name in a list, or a member with that name
	names     []string
	armedBy   atomic.Pointer[rawjson.Value] // the last schema that had one of the names
}

// readGuards leaves a config of the wrong shape to the plugin, which refuses to load.
func readGuards(uses *jsonc.Node) (guards []*guard) {
	if uses == nil {
		return nil
	}
	for _, use := range uses.Children {
		name, arguments := use.Get("use"), use.Get("config").Get("arguments")
		if name == nil || arguments == nil || !slices.Contains(guardPlugins, name.Literal.Text()) {
			continue
		}
		g := &guard{plugin: name.Literal.Text(), rule: arguments.Pointer(), arguments: arguments.Children}
		for _, n := range g.arguments {
			if arguments.Kind == rawjson.Object {
				g.names = append(g.names, n.Name)
			} else {
				g.names = append(g.names, n.Literal.Text())
			}
		}
		guards = append(guards, g)
	}
	return guards
}

// declared reports whether one of the schemas has a top-level argument. If none
// has, it gives the arguments that they do list: none if they leave that unsaid.
func declared(schemas []rawjson.Value, name string) (found bool, instead []string) {
	shapes := make([]shape, len(schemas))
	for i, schema := range schemas {
		shapes[i] = shape{schema, schema}
	}
	e := enter(shapes, step{name: name})
	return len(e.shapes) > 0, e.names
}

// disarmed reports whether the schemas list arguments, and g names none of them.
func (g *guard) disarmed(schemas ...rawjson.Value) bool {
	return !slices.ContainsFunc(g.names, func(name string) bool {
		found, instead := declared(schemas, name)
		return found || len(instead) == 0
	})
}

// GuardRules is the rules by which CheckGuards can deny a tool's calls. Without any, it needs no schema.
func (p *Policy) GuardRules(tool string) []string { return p.tool(tool).guardRules }

// CheckGuards denies the calls of a tool that has a guard which names none of the
// arguments in its schema. A guard under all_tools is not meant for every tool.
func (p *Policy) CheckGuards(tool string, inputSchema rawjson.Value) *Denial {
	for _, g := range p.tool(tool).guards {
		if last := g.armedBy.Load(); last != nil && bytes.Equal(*last, inputSchema) {
			continue
		}
		if g.disarmed(inputSchema) {
			names := make([]string, len(g.names))
			for i, name := range g.names {
				names[i] = quote(name)
			}
			return &Denial{Code: PluginDenied, Rule: g.rule, Reason: fmt.Sprintf(
				"plugin %s refused %s: it is set to check %s, but the tool has no such argument, so no call can be checked. Tell the operator.",
				g.plugin, toolName(tool), strings.Join(names, " and "))}
		}
		g.armedBy.Store(new(slices.Clone(inputSchema)))
	}
	return nil
}

// checkSpelling denies an argument that g would miss for the Unicode form of its name.
func (g *guard) checkSpelling(c *Input) *Denial {
	for _, name := range g.names {
		if !hasOtherForms(name) {
			continue
		}
		if _, f := member(c.Arguments, name); f != nil {
			return f.of("args").denial(c, g.rule, "")
		}
	}
	return nil
}

// checkGuards warns of each argument of a guard that none of the tools has.
func (c *comparison) checkGuards(guards []*guard, tools []string, deniesIfDisarmed bool) {
	schemas := make([]rawjson.Value, len(tools))
	for i, tool := range tools {
		schemas[i] = c.schemas[tool]
	}
	for _, g := range guards {
		consequence := g.plugin + " checks nothing there"
		if deniesIfDisarmed && g.disarmed(schemas...) {
			consequence = g.plugin + " denies every call"
		}
		for i, name := range g.names {
			if found, instead := declared(schemas, name); !found && len(instead) > 0 {
				c.problems.Warn(g.arguments[i].NameAt, "%s %s, so %s; %s", c.lacks(tools), quote(name), consequence, suggest(name, instead))
			}
		}
	}
}
