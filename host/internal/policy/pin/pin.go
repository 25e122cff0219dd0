// Package pin records tool definitions in a file that a person reviews, and tells
// whether an upstream still gives the same ones.
package pin

import (
	"bytes"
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
