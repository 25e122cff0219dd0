package rawjson

import "bytes"

// StringEnd is the index after the string that opens at start, or len(data) if
// it never closes.
func StringEnd(data []byte, start int) int {
	for at := start + 1; ; at++ {
		next := bytes.IndexByte(data[at:], '"')
		if next < 0 {
			return len(data)
		}
		at += next
		escapes := 0
		for data[at-1-escapes] == '\\' {
			escapes++
		}
		if escapes%2 == 0 {
			return at + 1
		}
	}
}

// valueEnd is the index after the compact, valid value that begins at start.
func valueEnd(data []byte, start int) int {
	depth := 0
	for at := start; at < len(data); at++ {
		switch data[at] {
		case '"':
			at = StringEnd(data, at) - 1
		case '{', '[':
			depth++
		case '}', ']':
			if depth == 0 {
				return at
			}
			depth--
		case ',':
			if depth == 0 {
				return at
			}
		}
	}
	return len(data)
}

// survey takes unchecked data, so that deep input is refused before the parser
// spends memory on it. It also reports whether there is space between the tokens.
func survey(data []byte, maxDepth int) (tooDeep, spaced bool) {
	data = bytes.TrimSpace(data)
	depth := 0
	for at := 0; at < len(data); at++ {
		switch data[at] {
		case '"':
			at = StringEnd(data, at) - 1
		case '{', '[':
			if depth++; depth > maxDepth {
				return true, spaced
			}
		case '}', ']':
			depth--
		case ' ', '\t', '\r', '\n':
			spaced = true
		}
	}
	return false, spaced
}
