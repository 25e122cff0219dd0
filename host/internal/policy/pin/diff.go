package pin

import (
	"bytes"
	"maps"
	"slices"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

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
