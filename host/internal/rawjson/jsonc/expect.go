package jsonc

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

const (
	maxQuoted = 80
	// maxNumberLength bounds a number's spelling, since parsers disagree about much longer ones.
	maxNumberLength = 512
)

func quote(text string) string { return strconv.Quote(diag.Clip(text, maxQuoted)) }

// The methods here read a node as one type. A node of another type is reported
// and then, like an absent one, gives the zero value, so that reading goes on
// and finds every problem.

// Fail reports a problem at n.
func (n *Node) Fail(format string, args ...any) { n.problems.Add(n.At, format, args...) }

// FailName reports a problem at the key of n.
func (n *Node) FailName(format string, args ...any) { n.problems.Add(n.NameAt, format, args...) }

// ProblemCount is how many problems have been reported so far, in the whole file.
func (n *Node) ProblemCount() int { return len(*n.problems) }

// Label names n in a message.
func (n *Node) Label() string {
	switch {
	case n.parent == nil:
		return "the file"
	case n.parent.Kind == rawjson.List:
		return "an entry of " + n.parent.Label()
	}
	return quote(n.Name)
}

// MustBe reports that n is not what the description asks for.
func (n *Node) MustBe(description string) {
	found := n.Kind.String()
	if n.Literal != nil {
		found = diag.Clip(string(n.Literal), maxQuoted)
	}
	n.Fail("%s must be %s, not %s", n.Label(), description, found)
}

// Is reports whether n is present and of that kind.
func (n *Node) Is(kind rawjson.Kind) bool {
	if n != nil && n.Kind != kind {
		n.MustBe(kind.String())
	}
	return n != nil && n.Kind == kind
}

// Object reports whether n is an object, and reports any key but the known ones.
func (n *Node) Object(known ...string) bool {
	for _, member := range n.Members() {
		if !slices.Contains(known, member.Name) {
			member.FailName("unknown key %s; did you mean %q? The keys here are %s",
				quote(member.Name), diag.Nearest(member.Name, known), strings.Join(known, ", "))
		}
	}
	return n != nil && n.Kind == rawjson.Object
}

// Need is Get for a key that is required. The example is a value for it.
func (n *Node) Need(key, example string) *Node {
	member := n.Get(key)
	if member == nil {
		n.Fail("%s lacks %q; add it, as in %q: %s", n.Label(), key, key, example)
	}
	return member
}

// Members are those of an object.
func (n *Node) Members() []*Node {
	if !n.Is(rawjson.Object) {
		return nil
	}
	return n.Children
}

// Elements are those of a list.
func (n *Node) Elements() []*Node {
	if !n.Is(rawjson.List) {
		return nil
	}
	return n.Children
}

// Flag is a boolean.
func (n *Node) Flag() bool { return n.Is(rawjson.Bool) && n.Literal.True() }

// Text is a string.
func (n *Node) Text() string {
	if !n.Is(rawjson.String) {
		return ""
	}
	return n.Literal.Text()
}

// Word is a string that may not be blank.
func (n *Node) Word() string {
	text := n.Text()
	if n != nil && n.Kind == rawjson.String && strings.TrimSpace(text) == "" {
		n.Fail("%s is empty; fill it in or remove it", n.Label())
		return ""
	}
	return text
}

// Choice is the one of the lower-case choices that n spells, in any case.
func (n *Node) Choice(choices ...string) string {
	if n == nil {
		return ""
	}
	if word := strings.ToLower(n.Literal.Text()); slices.Contains(choices, word) {
		return word
	}
	n.MustBe(`one of "` + strings.Join(choices, `", "`) + `"`)
	return ""
}

// Count is a whole number from 1 to most.
func (n *Node) Count(most int64) int64 {
	if n == nil {
		return 0
	}
	number, err := strconv.ParseFloat(string(n.Literal), 64)
	if err == nil && len(n.Literal) <= maxNumberLength && number == math.Trunc(number) && number >= 1 && number <= float64(most) {
		return int64(number)
	}
	n.MustBe("a whole number from 1 to " + strconv.FormatInt(most, 10))
	return 0
}
