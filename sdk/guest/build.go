package guest

import (
	"errors"
	"strings"
	"unicode/utf8"
)

// Parse returns the value that a JSON text holds, for a test or a replacement.
// If the text is malformed, the value carries the error.
func Parse(json string) Value {
	json = trimSpace(json)
	if scanValue(json, 0, 0) != len(json) || !validStrings(json) || !utf8.ValidString(json) {
		return Value{err: errors.New("not valid JSON: " + quote(clip(json)))}
	}
	return Value{raw: json}
}

// Text returns a string as a value.
func Text(s string) Value { return Value{raw: quote(s)} }

// List returns a list of values, or the first error among them.
func List(elements ...Value) Value {
	parts := make([]string, len(elements))
	for i, element := range elements {
		var err error
		if parts[i], err = element.JSON(); err != nil {
			return Value{err: err}
		}
	}
	return Value{raw: "[" + strings.Join(parts, ",") + "]"}
}

// With returns a copy of an object in which the named member is set, and placed last. A missing v counts
// as an empty object, and an absent member, such as Value{}, removes the name. It fails where [Value.Get] does.
func (v Value) With(name string, member Value) Value {
	if err := errors.Join(v.Get(name).err, member.err); err != nil {
		return Value{err: err}
	}
	var parts []string
	if !v.Missing() {
		for key, raw := range v.items {
			if unquote(key) != name {
				parts = append(parts, key+":"+raw)
			}
		}
	}
	if member.raw != "" {
		parts = append(parts, quote(name)+":"+member.raw)
	}
	v.raw = "{" + strings.Join(parts, ",") + "}"
	return v
}
