package policy

import "github.com/toolgate-mcp/toolgate/host/internal/rawjson"

// resultData is what "result" means in a path: a tool result's structured
// content, or else the JSON in its first text block.
func resultData(result rawjson.Value) rawjson.Value {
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
func unwrap(structured rawjson.Value) (data rawjson.Value, wrapped bool) {
	if inner := structured.Get("result"); inner != nil && len(structured) == len(`{"result":}`)+len(inner) {
		return inner, true
	}
	return structured, false
}

func textData(block rawjson.Value) rawjson.Value {
	data, _ := rawjson.Parse([]byte(block.Get("text").Text()), rawjson.DefaultDepth) // plain text has none
	return data
}

// Filter removes from a listing what owns refuses, wherever the result has it.
// What cannot be filtered is left out; ok is false if that was all of it.
func (s *Step) Filter(result rawjson.Value, owns func(id string) bool) (_ rawjson.Value, ok bool) {
	f := listFilter{steps: s.rule.ids[0].steps, omit: s.rule.omit, owns: owns}
	failed := result.Get("isError").True()
	structured, structuredOK := f.structured(result.Get("structuredContent"))
	blocks, understood, dropped := []rawjson.Value{}, structuredOK, false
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
		blocks = append(blocks, rawjson.Encode(map[string]string{"type": "text", "text": string(structured)}))
	}
	return result.With("structuredContent", structured).With("content", rawjson.ListOf(blocks)), true
}

type listFilter struct {
	steps []step
	omit  []string
	owns  func(id string) bool
}

func (f listFilter) structured(structured rawjson.Value) (rawjson.Value, bool) {
	data, wrapped := unwrap(structured)
	data, ok := f.apply(data, f.steps)
	if ok && wrapped {
		return structured.With("result", data), true
	}
	return data, ok
}

// block returns nothing for a block that must go.
func (f listFilter) block(block rawjson.Value) (kept rawjson.Value, readable bool) {
	data := textData(block)
	if filtered, ok := f.structured(data); ok {
		return block.With("text", rawjson.Quote(string(filtered))), true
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

func (f listFilter) apply(v rawjson.Value, steps []step) (rawjson.Value, bool) {
	s := steps[0]
	if v.Kind() != s.enters() {
		return nil, false
	}
	if s.name == "" {
		return v.Filter(func(element rawjson.Value) bool {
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

func idAt(element rawjson.Value, steps []step) (id string, ok bool) {
	f := walk(element, steps, func(v rawjson.Value) *fault {
		id, ok = idText(v)
		return nil
	})
	return id, ok && f == nil
}
