package guest

import (
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// unescaped is the byte that each letter stands for after a backslash.
var unescaped = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// quote returns s as a JSON string. Bytes that are not UTF-8 become U+FFFD.
func quote(s string) string {
	const hex = "0123456789abcdef"
	var b strings.Builder
	b.Grow(len(s) + len(`""`))
	b.WriteByte('"')
	for _, r := range s {
		switch {
		case r == '"' || r == '\\':
			b.Write([]byte{'\\', byte(r)})
		case r < ' ':
			b.Write([]byte{'\\', 'u', '0', '0', hex[r>>4], hex[r&0xf]})
		default:
			b.WriteRune(r)
		}
	}
	b.WriteByte('"')
	return b.String()
}

// unquote decodes a JSON string that scanString has accepted. It copies only if there is an escape.
func unquote(quoted string) string {
	s := quoted[1 : len(quoted)-1]
	next := strings.IndexByte(s, '\\')
	if next < 0 {
		return s
	}
	var b strings.Builder
	b.Grow(len(s))
	for ; next >= 0; next = strings.IndexByte(s, '\\') {
		r, size, _ := readEscape(s[next:])
		b.WriteString(s[:next])
		b.WriteRune(r)
		s = s[next+size:]
	}
	b.WriteString(s)
	return b.String()
}

// readEscape decodes the escape that s starts with. A malformed one reads as U+FFFD.
// Half a surrogate pair is malformed, since servers disagree on what it means.
func readEscape(s string) (r rune, size int, ok bool) {
	if c := unescaped[peek(s, 1)]; c != 0 {
		return rune(c), 2, true
	}
	if r, ok = readCodeUnit(s); !ok {
		return utf8.RuneError, 1, false
	}
	if !utf16.IsSurrogate(r) {
		return r, 6, true
	}
	low, ok := readCodeUnit(s[6:])
	if r = utf16.DecodeRune(r, low); !ok || r == utf8.RuneError {
		return utf8.RuneError, 6, false
	}
	return r, 12, true
}

func readCodeUnit(s string) (rune, bool) {
	if len(s) < 6 || s[:2] != `\u` {
		return 0, false
	}
	n, err := strconv.ParseUint(s[2:6], 16, 16)
	return rune(n), err == nil
}
