package guest

import (
	"errors"
	"iter"
	"slices"
	"strconv"
	"strings"
)

// A Value is a piece of JSON, read on demand. The zero Value is missing.
//
// Nothing is coerced: "8" is not a number, because the upstream may read it otherwise than the rule did.
// A Value carries the first error met on the way to it, so a chain of [Value.Get] needs one check,
// at its end. Errors name the value's path and are fit to be the reason of a denial.
type Value struct {
	raw string // valid JSON without surrounding space; empty if absent, or if err is set
	err error

	// The path, kept in pieces because only an error needs it joined.
	parent   string
	name     string
	position int // in the list of that name, counted from 1; otherwise 0
}

// A Kind is the type of a [Value].
type Kind string

// The kinds of value.
const (
	KindInvalid Kind = "invalid" // carries an error
	KindMissing Kind = "missing" // absent or null
	KindBool    Kind = "true or false"
	KindNumber  Kind = "a number"
	KindText    Kind = "a string"
	KindList    Kind = "a list"
	KindObject  Kind = "an object"
)

// Kind returns the value's type.
func (v Value) Kind() Kind {
	if v.err != nil {
		return KindInvalid
	}
	if v.Missing() {
		return KindMissing
	}
	switch v.raw[0] {
	case 't', 'f':
		return KindBool
	case '"':
		return KindText
	case '[':
		return KindList
	case '{':
		return KindObject
	}
	return KindNumber
}

// Missing reports whether the value is absent or null. A value that carries an error is not missing,
// so a rule that skips a missing argument still meets the error when it reads on.
func (v Value) Missing() bool { return v.err == nil && (v.raw == "" || v.raw == "null") }

// Get returns the member of an object with exactly this name, or a missing value if there is none
// or v is itself missing. It is an error if v is anything else, or has a member whose name differs
// from name only by case: some servers would read that one.
func (v Value) Get(name string) Value {
	member := Value{parent: v.path(), name: name}
	if v.Missing() {
		return member
	}
	if peek(v.raw, 0) != '{' {
		return Value{err: v.expect(KindObject)}
	}
	scanItems(v.raw, 0, 0, func(key string, at int) int {
		end := scanValue(v.raw, at, 1)
		if differ(key[1], peek(name, 0)) {
			return end
		}
		switch key := unquote(key); {
		case key == name && member.raw == "":
			member.raw = v.raw[at:end]
		case key == name:
			member, end = Value{err: member.problem("is given twice")}, malformed
		case strings.EqualFold(key, name):
			member, end = Value{err: v.problem("has " + quote(key) + ", which must be spelt " + quote(name))}, malformed
		}
		return end
	})
	return member
}

// differ reports whether two bytes are different ASCII letters, so that names which start with them differ in any case.
func differ(a, b byte) bool {
	const lower = 'a' - 'A'
	a, b = a|lower, b|lower
	return a != b && a-'a' < 26 && b-'a' < 26
}

// Only returns an error unless v is an object with no members but the named ones.
func (v Value) Only(names ...string) error {
	members, err := v.Members()
	if err != nil {
		return err
	}
	for name := range members {
		if slices.Contains(names, name) {
			continue
		}
		complaint := "has the unknown key " + quote(clip(name))
		if len(names) > 0 {
			complaint += " (known: " + strings.Join(names, ", ") + ")"
		}
		return v.problem(complaint)
	}
	return nil
}

// Text returns a string.
func (v Value) Text() (string, error) {
	if v.raw == "" || v.raw[0] != '"' {
		return "", v.expect(KindText)
	}
	return unquote(v.raw), nil
}

// Bool returns true or false.
func (v Value) Bool() (bool, error) { return v.raw == "true", v.expect(KindBool) }

// Int returns a number that is written without a fraction or an exponent.
func (v Value) Int() (int64, error) {
	if err := v.expect(KindNumber); err != nil {
		return 0, err
	}
	n, err := strconv.ParseInt(v.raw, 10, 64)
	if err != nil {
		return 0, v.problem("must be a 64-bit integer, written without a fraction or an exponent")
	}
	return n, nil
}

// Float returns a number within the range of float64.
func (v Value) Float() (float64, error) {
	if err := v.expect(KindNumber); err != nil {
		return 0, err
	}
	n, err := strconv.ParseFloat(v.raw, 64)
	if err != nil {
		return 0, v.problem("is too large a number")
	}
	return n, nil
}

// Elements returns the elements of a list, in order. With an error, the sequence is nil.
func (v Value) Elements() (iter.Seq[Value], error) {
	if err := v.expect(KindList); err != nil {
		return nil, err
	}
	return func(yield func(Value) bool) {
		element := Value{parent: v.parent, name: v.name + v.index()}
		v.items(func(_, raw string) bool {
			element.raw = raw
			element.position++
			return yield(element)
		})
	}, nil
}

// EachText calls f with each string of a list, and stops at the first error. A missing list has none.
// It is faster than [Value.Elements], since it allocates nothing.
func (v Value) EachText(f func(string) error) (err error) {
	if v.Missing() {
		return nil
	}
	if peek(v.raw, 0) != '[' {
		return v.expect(KindList)
	}
	position := 0
	scanItems(v.raw, 0, 0, func(_ string, at int) int {
		end := scanValue(v.raw, at, 1)
		if position++; v.raw[at] == '"' {
			err = f(unquote(v.raw[at:end]))
		} else {
			err = Value{raw: v.raw[at:end], parent: v.parent, name: v.name + v.index(), position: position}.expect(KindText)
		}
		if err != nil {
			return malformed
		}
		return end
	})
	return err
}

// Members returns the names and values of an object, in order. With an error, the sequence is nil.
func (v Value) Members() (iter.Seq2[string, Value], error) {
	if err := v.expect(KindObject); err != nil {
		return nil, err
	}
	return func(yield func(string, Value) bool) {
		parent := v.path()
		v.items(func(key, raw string) bool {
			name := unquote(key)
			return yield(name, Value{raw: raw, parent: parent, name: name})
		})
	}, nil
}

// JSON returns the value as it was written, or null if it is absent.
func (v Value) JSON() (string, error) {
	if v.Missing() {
		return "null", nil
	}
	return v.raw, v.err
}

func (v Value) items(yield func(key, raw string) bool) {
	scanItems(v.raw, 0, 0, func(key string, at int) int {
		if end := scanValue(v.raw, at, 1); yield(key, v.raw[at:end]) {
			return end
		}
		return malformed
	})
}

func (v Value) expect(want Kind) error {
	switch got := v.Kind(); got {
	case want:
		return nil
	case KindInvalid:
		return v.err
	case KindMissing:
		return v.problem("is missing: it must be " + string(want))
	default:
		return v.problem("must be " + string(want) + ", not " + string(got))
	}
}

func (v Value) problem(complaint string) error {
	subject := v.path()
	if subject == "" {
		subject = "the value"
	}
	return errors.New(subject + " " + complaint)
}

func (v Value) named(name string) Value {
	v.name = name
	return v
}

func (v Value) path() string {
	switch {
	case v.parent != "":
		return v.parent + "." + clip(v.name) + v.index()
	case v.position > 0:
		return clip(v.name) + v.index()
	default:
		return clip(v.name)
	}
}

func (v Value) index() string {
	if v.position == 0 {
		return ""
	}
	return "[" + strconv.Itoa(v.position-1) + "]"
}

// clip keeps a name that the agent chose from filling a message.
func clip(name string) string {
	const most = 80
	if len(name) <= most {
		return name
	}
	return strings.ToValidUTF8(name[:most], "") + "…"
}
