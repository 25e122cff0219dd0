package wire

import "bytes"

// stringEnd is the index after the string that opens at start, or len(data) if
// it never closes.
func stringEnd(data []byte, start int) int {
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
			at = stringEnd(data, at) - 1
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

// nestsDeeper takes unchecked data, so that deep input is refused before the
// parser spends memory on it.
func nestsDeeper(data []byte, maxDepth int) bool {
	if len(data) <= maxDepth {
		return false
	}
	depth := 0
	for at := 0; at < len(data); at++ {
		switch data[at] {
		case '"':
			at = stringEnd(data, at) - 1
		case '{', '[':
			if depth++; depth > maxDepth {
				return true
			}
		case '}', ']':
			depth--
		}
	}
	return false
}
