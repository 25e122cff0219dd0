// Package rawjson reads and edits JSON as the bytes that it came in, so strictly that
// every reader finds the same thing in it.
package rawjson

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Value is JSON that passed Parse: compact, valid UTF-8, and with no repeated
// key. Its methods rely on that, so never convert unchecked bytes to it.
// Spelling is kept, so large numbers survive. A nil Value is an absent one.
type Value []byte

// Kind is the JSON type of a Value.
type Kind byte

// The kinds of Value.
const (
	Absent Kind = iota
	Null
	Bool
	Number
	String
	List
	Object
)

// String names the kind as a message to a person would.
func (k Kind) String() string {
	return [...]string{"absent", "null", "true or false", "a number", "a string", "a list", "an object"}[k]
}

// DefaultDepth bounds nesting where no configured bound applies.
const DefaultDepth = 128

// ErrTooDeep is wrapped by the error for JSON nested past the bound.
var ErrTooDeep = errors.New("JSON is nested too deeply")

// Parse checks data and compacts it in place. The result aliases data.
func Parse(data []byte, maxDepth int) (Value, error) {
	tooDeep, spaced := survey(data, maxDepth)
	if tooDeep {
		return nil, fmt.Errorf("%w: bounds.json_depth is %d", ErrTooDeep, maxDepth)
	}
	parse := parseSmall
	if len(data) > LargeSize {
		parse = parseLarge
	}
	v, err := parse(data, spaced)
	if err != nil {
		return nil, errors.New(strings.TrimPrefix(err.Error(), "jsontext: "))
	}
	return v, nil
}

func parseSmall(data []byte, spaced bool) (Value, error) {
	text := jsontext.Value(data)
	if !spaced && text.IsValid() { // the usual case, which needs no copy
		return bytes.TrimSpace(data), nil
	}
	err := text.Compact(jsontext.AllowDuplicateNames(false), jsontext.AllowInvalidUTF8(false))
	return Value(text), err
}

// Encode is the Value of a Go value that the program built itself, and so
// cannot fail to encode. Map keys are sorted.
func Encode(v any) Value {
	data, err := json.Marshal(v, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		panic(fmt.Sprintf("wire: encoding %T: %v", v, err))
	}
	return data
}

// Quote is the Value of a string. Invalid UTF-8 becomes U+FFFD.
func Quote(s string) Value { return AppendQuote(make([]byte, 0, len(s)+2), s) }

// AppendQuote appends s to dst as a JSON string.
func AppendQuote(dst []byte, s string) []byte {
	dst, _ = jsontext.AppendQuote(dst, s) // the only error reports the replacement
	return dst
}

// MarshalJSON returns v as it is, or null if it is absent.
func (v Value) MarshalJSON() ([]byte, error) {
	if len(v) == 0 {
		return []byte("null"), nil
	}
	return v, nil
}

// UnmarshalJSON sets v to a checked copy of data.
func (v *Value) UnmarshalJSON(data []byte) (err error) {
	*v, err = Parse(bytes.Clone(data), len(data))
	return err
}

// Kind reports the JSON type of v.
func (v Value) Kind() Kind {
	if len(v) == 0 {
		return Absent
	}
	switch v[0] {
	case 'n':
		return Null
	case 't', 'f':
		return Bool
	case '"':
		return String
	case '[':
		return List
	case '{':
		return Object
	}
	return Number
}

// Missing reports whether v is absent or null.
func (v Value) Missing() bool { return v.Kind() <= Null }

// True reports whether v is the literal true.
func (v Value) True() bool { return len(v) > 0 && v[0] == 't' }

// Text is the string that v holds, or "" if v is not a string.
func (v Value) Text() string {
	if v.Kind() != String {
		return ""
	}
	return string(Unquote(v))
}

// Get is the member of v with exactly that name. It is absent if there is none
// or v is not an object.
func (v Value) Get(name string) Value {
	for key, value := range v.RawMembers() {
		if spells(key, name) {
			return value
		}
	}
	return nil
}

// Lookup is Get that also returns the name of a member that differs from name
// only by case, if there is one. Go servers would read that member instead.
func (v Value) Lookup(name string) (found Value, lookalike string) {
	for key, value := range v.RawMembers() {
		if text := Unquote(key); string(text) == name {
			found = value
		} else if bytes.EqualFold(text, []byte(name)) {
			lookalike = string(text)
		}
	}
	return found, lookalike
}

// Members yields the members of an object in order, and nothing otherwise.
func (v Value) Members() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		for key, value := range v.RawMembers() {
			if !yield(string(Unquote(key)), value) {
				return
			}
		}
	}
}

// Elements yields the elements of a list in order, and nothing otherwise.
func (v Value) Elements() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		if v.Kind() != List {
			return
		}
		for at := 1; at < len(v)-1; {
			end := valueEnd(v, at)
			if !yield(v[at:end:end]) {
				return
			}
			at = end + 1
		}
	}
}

// With is a copy of the object v in which name has the value, or is left out if
// the value is absent. Anything but an object counts as an empty one.
func (v Value) With(name string, value Value) Value {
	if len(v)+len(value) >= HugeSize {
		defer BeginCopy()()
	}
	out := append(Allocate(len(v)+len(name)+len(value)+6), '{')
	for key, old := range v.RawMembers() {
		if spells(key, name) {
			old, value = value, nil
		}
		out = appendMember(out, key, old)
	}
	return append(appendMember(out, Quote(name), value), '}')
}

// WithAll is With for each member of the small object changes, in one copy. Null leaves a member out.
func (v Value) WithAll(changes Value) Value {
	if len(v) >= HugeSize {
		defer BeginCopy()()
	}
	return v.AppendChanged(Allocate(len(v)+len(changes)+2), changes, func(dst []byte, part Value) []byte { return append(dst, part...) })
}

// AppendChanged appends what WithAll gives, with each value through appendValue.
func (v Value) AppendChanged(dst []byte, changes Value, appendValue func([]byte, Value) []byte) []byte {
	separator := ""
	member := func(key, value Value) {
		dst, separator = appendValue(append(append(append(dst, separator...), key...), ':'), value), ","
	}
	dst = append(dst, '{')
	for key, value := range v.RawMembers() {
		if changed := changes.member(key); changed == nil {
			member(key, value)
		} else if !changed.Missing() {
			member(key, changed)
		}
	}
	for key, value := range changes.RawMembers() {
		if !value.Missing() && v.member(key) == nil {
			member(key, value)
		}
	}
	return append(dst, '}')
}

// member is Get with a quoted name.
func (v Value) member(key Value) Value {
	name := Unquote(key)
	for other, value := range v.RawMembers() {
		if bytes.Equal(Unquote(other), name) {
			return value
		}
	}
	return nil
}

// Without is a copy of the object v that lacks those members.
func (v Value) Without(names ...string) Value {
	out := append(Allocate(len(v)+2), '{')
	for key, value := range v.RawMembers() {
		if !slices.ContainsFunc(names, func(name string) bool { return spells(key, name) }) {
			out = appendMember(out, key, value)
		}
	}
	return append(out, '}')
}

// Abridged is a copy of the object v with null for each value longer than size.
// It is absent if v is no object, or if the copy would still be four times that long.
func (v Value) Abridged(size int) Value {
	if v.Kind() != Object {
		return nil
	}
	out := append(make(Value, 0, 128), '{')
	for key, value := range v.RawMembers() {
		if len(value) > size {
			value = Value("null")
		}
		if len(out)+len(key) > 4*size {
			return nil
		}
		out = appendMember(out, key, value)
	}
	return append(out, '}')
}

// Filter is a copy of the list v with only the elements that keep accepts.
func (v Value) Filter(keep func(Value) bool) Value {
	out := append(Allocate(len(v)+2), '[')
	for element := range v.Elements() {
		if !keep(element) {
			continue
		}
		if len(out) > 1 {
			out = append(out, ',')
		}
		out = append(out, element...)
	}
	return append(out, ']')
}

func appendMember(object, key, value Value) Value {
	if len(value) == 0 {
		return object
	}
	if len(object) > 1 {
		object = append(object, ',')
	}
	return append(append(append(object, key...), ':'), value...)
}

// RawMembers is Members with each name as it is spelt, quotes included.
func (v Value) RawMembers() iter.Seq2[Value, Value] {
	return func(yield func(Value, Value) bool) {
		if v.Kind() != Object {
			return
		}
		for at := 1; at < len(v)-1; {
			colon := StringEnd(v, at)
			end := valueEnd(v, colon+1)
			if !yield(v[at:colon], v[colon+1:end:end]) {
				return
			}
			at = end + 1
		}
	}
}

// spells spares most keys the search for escapes, which only ever make one longer.
func spells(key Value, name string) bool {
	return len(key) >= len(name)+2 && (name == "" || key[1] == name[0] || key[1] == '\\') && string(Unquote(key)) == name
}

// Unquote is the text of a string, which it copies only to undo escapes.
func Unquote(quoted Value) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, quoted) // Parse has checked it
	return text
}

// ListOf is the list of the given values.
func ListOf(values []Value) Value {
	list := Value{'['}
	for i, v := range values {
		if i > 0 {
			list = append(list, ',')
		}
		list = append(list, v...)
	}
	return append(list, ']')
}

// OrAbsent is v, with null read as absent.
func (v Value) OrAbsent() Value {
	if v.Missing() {
		return nil
	}
	return v
}

// Values that messages often need.
var (
	Empty = Value(`{}`)
	Yes   = Value(`true`)
)

// WithMeta is a copy of the params or result v with one member of its _meta
// set, or left out if value is absent.
func (v Value) WithMeta(name string, value Value) Value {
	meta := v.Get("_meta").With(name, value)
	if len(meta) == len(Empty) {
		meta = nil
	}
	return v.With("_meta", meta)
}

// Fold maps names that differ only by case to the same string.
func Fold(name string) string {
	return strings.Map(func(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }, name)
}
