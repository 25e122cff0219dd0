package policy

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// The methods here read a node as one type. A node of another type is reported
// and then, like an absent one, gives the zero value, so that reading goes on
// and finds every problem.

func (n *node) fail(format string, args ...any)     { n.problems.Add(n.at, format, args...) }
func (n *node) failName(format string, args ...any) { n.problems.Add(n.nameAt, format, args...) }

// label names n in a message.
func (n *node) label() string {
	switch {
	case n.parent == nil:
		return "the file"
	case n.parent.kind == wire.List:
		return "an entry of " + n.parent.label()
	}
	return quote(n.name)
}

// mustBe reports that n is not what the description asks for.
func (n *node) mustBe(description string) {
	found := n.kind.String()
	if n.literal != nil {
		found = diag.Clip(string(n.literal), maxQuoted)
	}
	n.fail("%s must be %s, not %s", n.label(), description, found)
}

func (n *node) is(kind wire.Kind) bool {
	if n != nil && n.kind != kind {
		n.mustBe(kind.String())
	}
	return n != nil && n.kind == kind
}

// object reports whether n is an object, and reports any key but the known ones.
func (n *node) object(known ...string) bool {
	for _, member := range n.members() {
		if !slices.Contains(known, member.name) {
			member.failName("unknown key %s; did you mean %q? The keys here are %s",
				quote(member.name), diag.Nearest(member.name, known), strings.Join(known, ", "))
		}
	}
	return n != nil && n.kind == wire.Object
}

// need is get for a key that is required. The example is a value for it.
func (n *node) need(key, example string) *node {
	member := n.get(key)
	if member == nil {
		n.fail("%s lacks %q; add it, as in %q: %s", n.label(), key, key, example)
	}
	return member
}

func (n *node) members() []*node {
	if !n.is(wire.Object) {
		return nil
	}
	return n.children
}

func (n *node) elements() []*node {
	if !n.is(wire.List) {
		return nil
	}
	return n.children
}

func (n *node) flag() bool { return n.is(wire.Bool) && n.literal.True() }

func (n *node) text() string {
	if !n.is(wire.String) {
		return ""
	}
	return n.literal.Text()
}

// word is a string that may not be blank.
func (n *node) word() string {
	text := n.text()
	if n != nil && n.kind == wire.String && strings.TrimSpace(text) == "" {
		n.fail("%s is empty; fill it in or remove it", n.label())
		return ""
	}
	return text
}

// choice is the one of the lower-case choices that n spells, in any case.
func (n *node) choice(choices ...string) string {
	if n == nil {
		return ""
	}
	if word := strings.ToLower(n.literal.Text()); slices.Contains(choices, word) {
		return word
	}
	n.mustBe(`one of "` + strings.Join(choices, `", "`) + `"`)
	return ""
}

// count is a whole number from 1 to most.
func (n *node) count(most int64) int64 {
	if n == nil {
		return 0
	}
	if number, ok := readNumber(n.literal); ok && number.float == math.Trunc(number.float) && number.float >= 1 && number.float <= float64(most) {
		return int64(number.float)
	}
	n.mustBe("a whole number from 1 to " + strconv.FormatInt(most, 10))
	return 0
}
