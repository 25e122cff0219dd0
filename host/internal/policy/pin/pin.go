// Package pin records tool definitions in a file that a person reviews, and tells
// whether an upstream still gives the same ones.
package pin

import (
	"bytes"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

// Pins is a set of tool definitions. It is safe for concurrent use.
type Pins struct{ tools map[string]*pinned }

type pinned struct {
	definition rawjson.Value // canonical
	last       atomic.Pointer[verdict]
}

// verdict saves sorting a definition again on every call.
type verdict struct {
	spelling rawjson.Value
	holds    bool
}

// New pins definitions by the names of their tools.
func New(definitions map[string]rawjson.Value) *Pins {
	p := &Pins{tools: map[string]*pinned{}}
	for name, definition := range definitions {
		p.tools[name] = &pinned{definition: definition.Canonical()}
	}
	return p
}

// Holds reports whether a tool is pinned with this definition. Every member
// counts; the order of keys and the spelling of strings do not.
func (p *Pins) Holds(name string, definition rawjson.Value) bool {
	tool := p.tools[name]
	if tool == nil || definition.Kind() != rawjson.Object {
		return false
	}
	last := tool.last.Load()
	if last == nil || !bytes.Equal(last.spelling, definition) {
		last = &verdict{bytes.Clone(definition), bytes.Equal(definition.Canonical(), tool.definition)}
		tool.last.Store(last)
	}
	return last.holds
}

// definition is absent if the tool is not pinned.
func (p *Pins) definition(name string) rawjson.Value {
	if tool := p.tools[name]; tool != nil {
		return tool.definition
	}
	return nil
}

// Change is how one tool differs from its pin.
type Change struct {
	Tool        string       `json:"tool"`
	Kind        string       `json:"change"` // "new", "changed" or "removed"
	Differences []Difference `json:"differences"`
}

// Difference is one member of a definition. The side that lacks it is absent.
type Difference struct {
	Path    []string      `json:"path"`
	Pinned  rawjson.Value `json:"pinned,omitzero"`
	Current rawjson.Value `json:"current,omitzero"`
}

// Changes lists, in the order of their names, the tools that differ in current.
func (p *Pins) Changes(current *Pins) (changes []Change) {
	for _, name := range keysOfBoth(p.tools, current.tools) {
		before, after := p.definition(name), current.definition(name)
		kind := "changed"
		switch {
		case bytes.Equal(before, after):
			continue
		case before == nil:
			kind, before = "new", rawjson.Empty
		case after == nil:
			kind, after = "removed", rawjson.Empty
		}
		changes = append(changes, Change{name, kind, differences(nil, before, after)})
	}
	return changes
}

func differences(path []string, before, after rawjson.Value) (found []Difference) {
	if bytes.Equal(before, after) {
		return nil
	}
	if before.Kind() != rawjson.Object || after.Kind() != rawjson.Object {
		return []Difference{{slices.Clone(path), before, after}}
	}
	was, is := maps.Collect(before.Members()), maps.Collect(after.Members())
	for _, name := range keysOfBoth(was, is) {
		found = append(found, differences(append(path, name), was[name], is[name])...)
	}
	return found
}

func keysOfBoth[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}
