package main

import (
	"iter"
	"strconv"
	"strings"
)

const (
	maxEscaping = 2 // layers of JSON inside a string's text
	shortest    = len("://:p@")
)

// findInJSON yields the credentials in the keys and strings of a valid JSON text, in order.
func findInJSON(json string) iter.Seq[span] {
	return func(yield func(span) bool) {
		for i := 0; i < len(json); i++ {
			if json[i] != '"' {
				continue
			}
			start := i + 1
			if i = closingQuote(json, start); i-start < shortest {
				continue
			}
			for _, secret := range findEscaped(json[start:i], maxEscaping) {
				if !yield(span{start + secret.start, start + secret.end, secret.kind}) {
					return
				}
			}
		}
	}
}

// closingQuote, like the other passes over a whole text, uses IndexByte: in Wasm a loop in Go is many times slower.
func closingQuote(json string, i int) int {
	for ; ; i++ {
		i += strings.IndexByte(json[i:], '"')
		backslashes := 0
		for json[i-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return i
		}
	}
}

// findInText reads text both as it is and as JSON, since `\n` may be a newline or part of `C:\new`.
func findInText(text string, layers int) spans {
	found := find(text)
	if layers == 0 || strings.IndexByte(text, '\\') < 0 {
		return found
	}
	return found.union(findEscaped(text, layers-1))
}

// findEscaped searches what escaped stands for, and returns offsets in escaped.
func findEscaped(escaped string, layers int) spans {
	if strings.IndexByte(escaped, '\\') < 0 {
		return find(escaped)
	}
	text, escapes := unescape(escaped)
	found := findInText(text, layers)
	shift := 0
	locate := func(offset int) int {
		for ; len(escapes) > 0 && int(escapes[0].at) < offset; escapes = escapes[1:] {
			shift += int(escapes[0].size) - 1
		}
		return offset + shift
	}
	for i := range found {
		found[i].start = locate(found[i].start)
		found[i].end = locate(found[i].end)
	}
	return found
}

// An escape took size bytes to write the byte at an offset of the unescaped text.
type escape struct{ at, size int32 }

func unescape(rest string) (string, []escape) {
	text := make([]byte, 0, len(rest))
	escapes := make([]escape, 0, len(rest)/8)
	for rest != "" {
		if rest[0] != '\\' {
			plain := strings.IndexByte(rest, '\\')
			if plain < 0 {
				break
			}
			text, rest = append(text, rest[:plain]...), rest[plain:]
		}
		c, size := readEscape(rest)
		escapes = append(escapes, escape{int32(len(text)), int32(size)})
		text, rest = append(text, c), rest[size:]
	}
	return string(append(text, rest...)), escapes
}

// readEscape reads the escape that s starts with as one byte. Only ASCII matters to the search,
// so all else is 0x80, and every control character is a newline. A stray backslash stands for itself.
func readEscape(s string) (c byte, size int) {
	if len(s) >= 2 {
		switch s[1] {
		case '"', '\\', '/':
			return s[1], 2
		case 'b', 'f', 'n', 'r', 't':
			return '\n', 2
		case 'u':
			if len(s) >= 6 && run(s[2:6], hex) == 4 {
				code, _ := strconv.ParseUint(s[2:6], 16, 16) // four hex digits always fit
				return byte(min(code, 0x80)), 6
			}
		}
	}
	return '\\', 1
}
