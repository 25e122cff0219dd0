package policy

import "github.com/toolgate-mcp/toolgate/host/internal/wire"

// resultData is what "result" means in a path: a tool result's structured
// content, or else the JSON in its first text block.
func resultData(result wire.Value) wire.Value {
	if structured := result.Get("structuredContent"); !structured.Missing() {
		data, _ := unwrap(structured)
		return data
	}
	for block := range result.Get("content").Elements() {
		if block.Get("type").Text() == "text" {
			return textData(block)
		}
	}
	return nil
}

// unwrap takes off the {"result": …} that FastMCP puts around data which is not an object.
func unwrap(structured wire.Value) (data wire.Value, wrapped bool) {
	if inner := structured.Get("result"); inner != nil && len(structured) == len(`{"result":}`)+len(inner) {
		return inner, true
	}
	return structured, false
}

func textData(block wire.Value) wire.Value {
	data, _ := wire.Parse([]byte(block.Get("text").Text()), wire.DefaultDepth) // plain text has none
	return data
}

// Filter removes from a listing what owns refuses, wherever the result has it.
// What cannot be filtered is left out; ok is false if that was all of it.
func (s *Step) Filter(result wire.Value, owns func(id string) bool) (_ wire.Value, ok bool) {
	f := listFilter{steps: s.rule.ids[0].steps, omit: s.rule.omit, owns: owns}
	failed := result.Get("isError").True()
	structured, structuredOK := f.structured(result.Get("structuredContent"))
	blocks, understood, dropped := []wire.Value{}, structuredOK, false
	for block := range result.Get("content").Elements() {
		kept, readable := f.block(block)
		if !readable && failed { // the words of a failure, not a listing
			kept = block
		}
		if kept != nil {
			blocks = append(blocks, kept)
		}
		understood, dropped = understood || readable, dropped || !readable
	}
	if !understood && !failed && (dropped || !result.Get("structuredContent").Missing()) {
		return nil, false
	}
	if len(blocks) == 0 && structuredOK && dropped { // for clients that read only text
		blocks = append(blocks, wire.Encode(map[string]string{"type": "text", "text": string(structured)}))
	}
	return result.With("structuredContent", structured).With("content", wire.ListOf(blocks)), true
}

type listFilter struct {
	steps []step
	omit  []string
	owns  func(id string) bool
}

func (f listFilter) structured(structured wire.Value) (wire.Value, bool) {
	data, wrapped := unwrap(structured)
	data, ok := f.apply(data, f.steps)
	if ok && wrapped {
		return structured.With("result", data), true
	}
	return data, ok
}

// block returns nothing for a block that must go.
func (f listFilter) block(block wire.Value) (kept wire.Value, readable bool) {
	data := textData(block)
	if filtered, ok := f.structured(data); ok {
		return block.With("text", wire.Quote(string(filtered))), true
	}
	// Python servers send each element of a list as a block of its own.
	if id, ok := idAt(data, f.steps[1:]); ok && f.steps[0].name == "" {
		if f.owns(id) {
			return block, true
		}
		return nil, true
	}
	return nil, false
}

func (f listFilter) apply(v wire.Value, steps []step) (wire.Value, bool) {
	s := steps[0]
	if v.Kind() != s.enters() {
		return nil, false
	}
	if s.name == "" {
		return v.Filter(func(element wire.Value) bool {
			id, ok := idAt(element, steps[1:])
			return ok && f.owns(id)
		}), true
	}
	inner, ok := f.apply(v.Get(s.name), steps[1:])
	if !ok {
		return nil, false
	}
	for _, name := range f.omit {
		v = v.With(name, nil)
	}
	return v.With(s.name, inner), true
}

func idAt(element wire.Value, steps []step) (id string, ok bool) {
	f := walk(element, steps, func(v wire.Value) *fault {
		id, ok = idText(v)
		return nil
	})
	return id, ok && f == nil
}
