package rawjson

import (
	"bytes"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
)

// parseLarge is Parse in little memory. The library would copy the text to compact
// it, and keep the names of a wide object in a map of ten times their size.
func parseLarge(data []byte, spaced bool) (Value, error) {
	tokens := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true)) // which reads a bytes.Buffer in place
	if _, err := tokens.ReadValue(); err != nil {
		return nil, err
	}
	if _, err := tokens.ReadValue(); !errors.Is(err, io.EOF) {
		return nil, errors.New("invalid text after top-level value")
	}
	v := Value(bytes.TrimSpace(data))
	if spaced {
		v = compact(v)
	}
	if name := repeatedName(v); name != nil {
		return nil, fmt.Errorf("duplicate object member name %q", diag.Clip(name.Text(), 64))
	}
	return v, nil
}

// compact removes, in place, the space between the tokens of valid JSON.
func compact(data []byte) Value {
	out := data[:0]
	for at := 0; at < len(data); at++ {
		switch c := data[at]; c {
		case '"':
			end := StringEnd(data, at)
			out, at = append(out, data[at:end]...), end-1
		case ' ', '\t', '\r', '\n':
		default:
			out = append(out, c)
		}
	}
	return out
}

// nameMark is a hash of a member's name in its high half, and the name's offset in
// its low half. No bound allows a message of 4 GiB.
type nameMark uint64

func (m nameMark) sameHash(other nameMark) bool { return m>>32 == other>>32 }

func (m nameMark) in(v Value) Value { return v[uint32(m):StringEnd(v, int(uint32(m)))] }

// repeatedName is a name that one object of compact, valid JSON has twice, if there is one.
func repeatedName(v Value) Value {
	open, most := 0, 0
	var starts []int
	eachName(v, func() { starts = append(starts, open) }, func(int, int) { open++ }, func() {
		most, open, starts = max(most, open), starts[len(starts)-1], starts[:len(starts)-1]
	})
	var repeated Value
	seed, marks := maphash.MakeSeed(), make([]nameMark, 0, most) // of the open objects
	eachName(v, func() { starts = append(starts, len(marks)) }, func(at, end int) {
		marks = append(marks, nameMark(maphash.Bytes(seed, Unquote(v[at:end]))<<32|uint64(at)))
	}, func() {
		start := starts[len(starts)-1]
		if repeated == nil {
			repeated = repeatedAmong(v, marks[start:])
		}
		marks, starts = marks[:start], starts[:len(starts)-1]
	})
	return repeated
}

func repeatedAmong(v Value, marks []nameMark) Value {
	slices.Sort(marks)
	for i, mark := range marks {
		for j := i + 1; j < len(marks) && mark.sameHash(marks[j]); j++ {
			if bytes.Equal(Unquote(mark.in(v)), Unquote(marks[j].in(v))) {
				return mark.in(v)
			}
		}
	}
	return nil
}

// eachName walks compact, valid JSON, and reports where objects open and close and
// where their members' quoted names stand.
func eachName(v Value, opened func(), named func(at, end int), closed func()) {
	for at := 0; at < len(v); at++ {
		switch v[at] {
		case '{':
			opened()
		case '}':
			closed()
		case '"':
			end := StringEnd(v, at)
			if end < len(v) && v[end] == ':' {
				named(at, end)
			}
			at = end - 1
		}
	}
}
