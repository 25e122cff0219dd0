package main

import (
	"slices"
	"strings"
)

var markerVariables = []string{
	"python_version", "python_full_version", "os_name", "sys_platform", "platform_release", "platform_system",
	"platform_version", "platform_machine", "platform_python_implementation", "implementation_name",
	"implementation_version", "extra",
}

var (
	markerWord = classOf(alnumBytes + "_")
	// A requirements file is split into lines, comments and ${VARIABLES} before any quote is seen.
	markerText = classOf(alnumBytes + "-_.,+* ")
)

// isPipMarker reports whether s is a PEP 508 environment marker, which can only switch its own package off.
func isPipMarker(s string) bool {
	c := cursor{s}
	// In a requirements file, a word that starts with a hyphen is an option, even between quotes.
	return !strings.Contains(s, " -") && c.marker() && c.done()
}

func (c *cursor) marker() bool {
	for c.markerTerm() {
		if !c.eatWord("and") && !c.eatWord("or") {
			return true
		}
	}
	return false
}

func (c *cursor) markerTerm() bool {
	if c.eatPadded("(") {
		return c.marker() && c.eatPadded(")")
	}
	return c.markerOperand() && c.markerOperator() && c.markerOperand()
}

func (c *cursor) markerOperator() bool {
	if c.eatWord("not") {
		return c.eatWord("in")
	}
	return c.eatWord("in") || c.eatPadded(pipOperators...)
}

func (c *cursor) markerOperand() bool {
	c.take(space)
	for _, quote := range []string{`"`, `'`} {
		if c.eat(quote) {
			c.take(markerText)
			return c.eat(quote)
		}
	}
	return slices.Contains(markerVariables, c.take(markerWord))
}

// eatWord consumes spaces, and then word if it comes next as a whole.
func (c *cursor) eatWord(word string) bool {
	c.take(space)
	next := *c
	if next.take(markerWord) != word {
		return false
	}
	*c = next
	return true
}
