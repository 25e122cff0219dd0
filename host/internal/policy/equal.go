package policy

import (
	"bytes"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson/jsonc"
)

// compileEqual tests for the value of operand. Types and the case of names are
// held to the same rules at every depth.
func compileEqual(operand *jsonc.Node) test {
	kind, same := operand.Kind, compileSame(operand)
	return func(v rawjson.Value) (bool, *fault) {
		if v.Kind() != kind {
			return false, wrongType(kind.String(), v)
		}
		return same(v)
	}
}

// compileSame tests values that have the kind of operand.
func compileSame(operand *jsonc.Node) test {
	switch operand.Kind {
	case rawjson.Null:
		operand.Fail(`null counts as absent and equals nothing; use "op": "exists" with "value": false`)
	case rawjson.Number:
		return ordered(func(order int) bool { return order == 0 })(operand)
	case rawjson.String:
		text := rawjson.Unquote(operand.Literal)
		return func(v rawjson.Value) (bool, *fault) { return bytes.Equal(rawjson.Unquote(v), text), nil }
	case rawjson.List, rawjson.Object:
		return compileSameChildren(operand)
	}
	return func(v rawjson.Value) (bool, *fault) { return v.True() == operand.Literal.True(), nil }
}

func compileSameChildren(operand *jsonc.Node) test {
	tests := make([]test, len(operand.Children))
	for i, child := range operand.Children {
		tests[i] = compileEqual(child)
	}
	return func(v rawjson.Value) (bool, *fault) {
		all := size(v) == len(tests)
		for i, equals := range tests {
			child, f := elementAt(v, i), (*fault)(nil)
			if v.Kind() == rawjson.Object {
				if child, f = member(v, operand.Children[i].Name); f != nil {
					return false, f
				}
			}
			same := false
			if !child.Missing() {
				if same, f = equals(child); f != nil {
					return false, inside(f)
				}
			}
			all = all && same
		}
		return all, nil
	}
}

// size counts the elements of a list, or the members of an object that are not null.
func size(v rawjson.Value) (n int) {
	for range v.Elements() {
		n++
	}
	for _, value := range v.Members() {
		if !value.Missing() {
			n++
		}
	}
	return n
}

func inside(f *fault) *fault { return &fault{complaint: "holds a value that " + f.complaint} }
