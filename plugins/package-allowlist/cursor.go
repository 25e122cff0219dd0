package main

import "strings"

// A class is a set of ASCII bytes. No class holds anything else, so a control character
// or a letter that only folds to ASCII fits no grammar.
type class [256]bool

const (
	digitBytes = "0123456789"
	lowerBytes = "abcdefghijklmnopqrstuvwxyz"
	upperBytes = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	alnumBytes = digitBytes + lowerBytes + upperBytes
)

var (
	digits  = classOf(digitBytes)
	letters = classOf(lowerBytes + upperBytes)
	alnum   = classOf(alnumBytes)
	dashed  = classOf(alnumBytes + "-")
	dotted  = classOf(alnumBytes + "-_.")
	space   = classOf(" ")
)

func classOf(members string) *class {
	var c class
	for i := range len(members) {
		c[members[i]] = true
	}
	return &c
}

func (c *class) starts(s string) bool { return s != "" && c[s[0]] }
func (c *class) ends(s string) bool   { return s != "" && c[s[len(s)-1]] }

// spans reports whether s is made of the class, and not empty.
func (c *class) spans(s string) bool {
	rest := cursor{s}
	return rest.take(c) != "" && rest.done()
}

// A cursor reads a spec from left to right. A grammar method that returns false may leave it anywhere.
type cursor struct{ rest string }

func (c *cursor) done() bool { return c.rest == "" }

// take consumes the longest run of the class.
func (c *cursor) take(of *class) string {
	s, n := c.rest, 0
	for n < len(s) && of[s[n]] {
		n++
	}
	c.rest = s[n:]
	return s[:n]
}

// eat consumes the first of the tokens that comes next.
func (c *cursor) eat(tokens ...string) bool {
	for _, token := range tokens {
		// The first byte nearly always decides, and spares a call.
		if c.rest != "" && c.rest[0] == token[0] && strings.HasPrefix(c.rest, token) {
			c.rest = c.rest[len(token):]
			return true
		}
	}
	return false
}

// eatPadded is eat with any spaces on either side. It consumes the first ones even if no token follows.
func (c *cursor) eatPadded(tokens ...string) bool {
	c.take(space)
	found := c.eat(tokens...)
	c.take(space)
	return found
}

// number consumes a whole number without leading zeros.
func (c *cursor) number() bool {
	n := c.take(digits)
	return n == "0" || n != "" && n[0] != '0'
}

// label consumes a semantic version's pre-release or build label, if the sign that starts it comes next.
func (c *cursor) label(sign string) bool {
	for more := c.eat(sign); more; more = c.eat(".") {
		if c.take(dashed) == "" {
			return false
		}
	}
	return true
}

// version consumes 1, 1.2 or 1.2.3-pre, and reports whether all three numbers were there.
func (c *cursor) version() (full, ok bool) {
	for range 2 {
		if ok = c.number(); !ok || !c.eat(".") {
			return false, ok
		}
	}
	return true, c.number() && c.label("-")
}

// hasExtension reports whether s ends in one of the extensions, in any case.
func hasExtension(s string, extensions ...string) bool {
	if strings.IndexByte(s, '.') < 0 {
		return false
	}
	s = strings.ToLower(s)
	for _, extension := range extensions {
		if s[len(s)-1] == extension[len(extension)-1] && strings.HasSuffix(s, extension) {
			return true
		}
	}
	return false
}
