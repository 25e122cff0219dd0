package rawjson

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Redacted stands where a secret stood.
const Redacted = "[redacted]"

// Redactor removes secrets from JSON strings. It never changes, and nil knows no secret.
type Redactor struct {
	secrets []string
	starts  [256]bool // the bytes with which some spelling of a secret can begin
}

// With is a Redactor that knows these secrets too. It is r if none is new.
func (r *Redactor) With(secrets ...string) *Redactor {
	for _, secret := range secrets {
		secret = string([]rune(secret)) // as a server would write bytes that are not UTF-8
		if secret == "" || r != nil && slices.Contains(r.secrets, secret) {
			continue
		}
		next := new(Redactor)
		if r != nil {
			*next = *r
		}
		next.secrets = append(slices.Clip(next.secrets), secret)
		next.starts[secret[0]], next.starts['\\'] = true, true
		r = next
	}
	return r
}

// Value is v with Redacted wherever a string or a member's name holds a secret,
// however it is escaped. If none does, it is v itself.
func (r *Redactor) Value(v Value) Value {
	if r == nil {
		return v
	}
	out, renamed := r.replace(v)
	if renamed {
		return numberRedactedNames(out)
	}
	return out
}

func (r *Redactor) replace(v Value) (out Value, renamed bool) {
	copied := 0
	for end := 0; ; {
		next := bytes.IndexByte(v[end:], '"')
		if next < 0 {
			break
		}
		start := end + next + 1
		end = StringEnd(v, start-1)
		for from, to := r.find(v[:end-1], start); to > 0; from, to = r.find(v[:end-1], to) {
			if out == nil {
				if len(v) >= HugeSize {
					defer BeginCopy()() //nolint:gocritic // at the first match only
				}
				out = Allocate(len(v) + len(Redacted))
			}
			out, copied = append(append(out, v[copied:from]...), Redacted...), to
			renamed = renamed || end < len(v) && v[end] == ':'
		}
	}
	if out == nil {
		return v, false
	}
	return append(out, v[copied:]...), renamed
}

// find is the first stretch of a string's escaped text, from at on, that spells a
// secret or several that overlap. to is 0 if there is none.
func (r *Redactor) find(text []byte, at int) (from, to int) {
	for at < len(text) && (to == 0 || at < to) {
		if !r.starts[text[at]] {
			at++
			continue
		}
		if end := r.longestAt(text, at); end > to {
			if to == 0 {
				from = at
			}
			to = end
		}
		_, at = readChar(text, at, 1)
	}
	return from, to
}

// maxEscapings is how often a secret may have been escaped: once as the JSON string
// that carries it, and once more if that string is itself JSON.
const maxEscapings = 2

func (r *Redactor) longestAt(text []byte, at int) (longest int) {
	for escapings := 1; escapings <= maxEscapings; escapings++ {
		first, next := readChar(text, at, escapings)
		for _, secret := range r.secrets {
			if want, size := utf8.DecodeRuneInString(secret); want == first {
				longest = max(longest, spelledTo(text, next, secret[size:], escapings))
			}
		}
	}
	return longest
}

// spelledTo is where the spelling of want that begins at at ends, or 0.
func spelledTo(text []byte, at int, want string, escapings int) int {
	for _, wanted := range want {
		var got rune
		if got, at = readChar(text, at, escapings); got != wanted {
			return 0
		}
	}
	return at
}

const noChar = -1

// readChar reads one character of text that was escaped so many times. A backslash
// that begins no escape stands for itself.
func readChar(text []byte, at, escapings int) (c rune, next int) {
	switch {
	case at >= len(text):
		return noChar, at
	case text[at] != '\\' || escapings == 0:
		c, size := utf8.DecodeRune(text[at:])
		return c, at + size
	}
	c, next = readChar(text, at, escapings-1)
	if c != '\\' {
		return c, next
	}
	letter, end := readChar(text, next, escapings-1)
	if i := strings.IndexRune(`"\/bfnrt`, letter); i >= 0 {
		return rune("\"\\/\b\f\n\r\t"[i]), end
	}
	unit, end := readUnit(text, at, escapings-1)
	if unit == noChar {
		return c, next
	}
	if utf16.IsSurrogate(unit) {
		low, after := readUnit(text, end, escapings-1)
		if pair := utf16.DecodeRune(unit, low); pair != utf8.RuneError {
			return pair, after
		}
	}
	return unit, end
}

// readUnit reads \uXXXX, whose own characters were escaped so many times.
func readUnit(text []byte, at, escapings int) (unit rune, next int) {
	if next = spelledTo(text, at, `\u`, escapings); next == 0 {
		return noChar, at
	}
	for range 4 {
		var c rune
		c, next = readChar(text, next, escapings)
		switch lower := c | 0x20; {
		case '0' <= c && c <= '9':
			unit = unit<<4 | (c - '0')
		case 'a' <= lower && lower <= 'f':
			unit = unit<<4 | (lower - 'a' + 10)
		default:
			return noChar, at
		}
	}
	return unit, next
}

// numberRedactedNames tells apart the members of an object whose names redaction made the same.
func numberRedactedNames(v Value) Value {
	out, copied := Allocate(len(v)), 0
	var open []map[string]int // for each open object, how often it has had each name
	eachName(v, func() { open = append(open, nil) }, func(at, end int) {
		if !bytes.Contains(Unquote(v[at:end]), []byte(Redacted)) {
			return
		}
		if open[len(open)-1] == nil {
			open[len(open)-1] = map[string]int{}
		}
		seen, name := open[len(open)-1], v[at:end].Text()
		unique := name
		for seen[unique] > 0 {
			seen[name]++
			unique = fmt.Sprintf("%s (%d)", name, seen[name])
		}
		seen[unique] = 1
		out, copied = AppendQuote(append(out, v[copied:at]...), unique), end
	}, func() { open = open[:len(open)-1] })
	return append(out, v[copied:]...)
}
