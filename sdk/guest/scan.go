package guest

import "strings"

// The SDK has its own JSON scanner because encoding/json matches names regardless of case,
// and its reflection makes a call several times slower.
//
// Each scan function takes the offset at which something starts and returns the offset just past it, or malformed.

const (
	malformed   = -1
	maxDepth    = 10000
	shortString = 16
)

func scanValue(s string, i, depth int) int {
	switch peek(s, i) {
	case '"':
		return scanString(s, i)
	case '{', '[':
		return scanItems(s, i, depth, nil)
	case 't':
		return scanWord(s, i, "true")
	case 'f':
		return scanWord(s, i, "false")
	case 'n':
		return scanWord(s, i, "null")
	}
	return scanNumber(s, i)
}

// scanItems scans an object or a list. If scan is not nil, it scans each item in place of scanValue,
// and is given the item's quoted key in an object.
//
// A call is dear in Go's Wasm, so the usual item, which has no space around it, makes few.
func scanItems(s string, i, depth int, scan func(key string, at int) int) int {
	isObject, closer := s[i] == '{', s[i]+2 // in ASCII, } and ] are two past their openers
	if i = skipSpace(s, i+1); peek(s, i) == closer {
		return i + 1
	}
	for depth < maxDepth {
		var key string
		if isObject {
			if peek(s, i) != '"' {
				break
			}
			end := scanString(s, i)
			colon := skipSpace(s, end)
			if peek(s, colon) != ':' {
				break
			}
			key, i = s[i:end], skipSpace(s, colon+1)
		}
		switch {
		case scan != nil:
			i = scan(key, i)
		case peek(s, i) == '"':
			i = scanString(s, i)
		default:
			i = scanValue(s, i, depth+1)
		}
		if i = skipSpace(s, i); peek(s, i) == closer {
			return i + 1
		}
		if peek(s, i) != ',' {
			break
		}
		i = skipSpace(s, i+1)
	}
	return malformed
}

// scanString only finds the end. In Wasm, IndexByte is faster than a loop in Go for all but short strings.
// What lies between the quotes was checked by the gateway, or is by validStrings.
func scanString(s string, i int) int {
	for at, short := i+1, min(len(s), i+shortString); at < short && s[at] != '\\'; at++ {
		if s[at] == '"' {
			return at + 1
		}
	}
	for {
		n := strings.IndexByte(s[i+1:], '"')
		if n < 0 {
			return malformed
		}
		i += 1 + n
		backslashes := 0
		for s[i-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return i + 1
		}
	}
}

// validStrings reports whether the strings of a scanned text are free of control characters and malformed escapes.
func validStrings(s string) bool {
	inside := false
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case c == '"':
			inside = !inside
		case c < ' ' && inside:
			return false
		case c == '\\':
			_, size, ok := readEscape(s[i:])
			if !ok {
				return false
			}
			i += size - 1
		}
	}
	return true
}

func scanWord(s string, i int, word string) int {
	if !strings.HasPrefix(s[i:], word) {
		return malformed
	}
	return i + len(word)
}

func scanNumber(s string, i int) int {
	if peek(s, i) == '-' {
		i++
	}
	if peek(s, i) == '0' {
		i++
	} else {
		i = scanDigits(s, i)
	}
	if peek(s, i) == '.' {
		i = scanDigits(s, i+1)
	}
	if c := peek(s, i); c == 'e' || c == 'E' {
		if c = peek(s, i+1); c == '+' || c == '-' {
			i++
		}
		i = scanDigits(s, i+1)
	}
	return i
}

func scanDigits(s string, start int) int {
	i := start
	for '0' <= peek(s, i) && peek(s, i) <= '9' {
		i++
	}
	if i == start {
		return malformed
	}
	return i
}

func skipSpace(s string, i int) int {
	for uint(i) < uint(len(s)) && s[i] <= ' ' && (s[i] == ' ' || s[i] == '\n' || s[i] == '\r' || s[i] == '\t') {
		i++
	}
	return i
}

func trimSpace(s string) string { return strings.Trim(s, " \n\r\t") }

// peek returns 0, which JSON has no place for, past the end and at malformed.
func peek(s string, i int) byte {
	if uint(i) >= uint(len(s)) {
		return 0
	}
	return s[i]
}
