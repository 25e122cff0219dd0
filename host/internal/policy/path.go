package policy

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/diag/credential"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson/jsonc"
)

// path names values in a call: arguments, its result, or the grant's name or a label.
type path struct {
	text     string
	steps    []step // into the arguments; none if the path is the grant's
	label    string // set for grant.labels.x
	ofResult bool   // the steps go into the result instead
}

// step enters an object by name or, if it has no name, a list by index.
type step struct {
	name  string
	index int
	from  string // the part of the path before this step
}

// anyIndex is the index of [*].
const anyIndex = -1

// readPath is nil if n is absent or not a path.
func readPath(n *jsonc.Node) *path {
	p := readAnyPath(n)
	if p != nil && p.ofResult {
		n.Fail(`there is no result yet when this is read; use a path that starts with "args."`)
		return nil
	}
	return p
}

// readAnyPath is readPath for what is read after the call, and so may be under "result".
func readAnyPath(n *jsonc.Node) *path {
	if !n.Is(rawjson.String) {
		return nil
	}
	p, ok := parsePath(n.Text())
	if !ok {
		n.Fail("%s is not a path; write one like args.a.b, args.list[0], args.list[*], grant.name or grant.labels.x", quote(n.Text()))
		return nil
	}
	return p
}

// readArgumentPath is readPath where the grant makes no sense.
func readArgumentPath(n *jsonc.Node) *path {
	p := readPath(n)
	if p != nil && p.ofGrant() {
		n.MustBe(`a path that starts with "args."`)
		return nil
	}
	return p
}

func parsePath(text string) (p *path, ok bool) {
	p = &path{text: text}
	if label, found := strings.CutPrefix(text, "grant.labels."); found {
		p.label = label
		return p, isName(label)
	}
	root := "result"
	if p.ofResult = strings.HasPrefix(text, root); !p.ofResult {
		if root = "args"; !strings.HasPrefix(text, "args.") {
			return p, text == "grant.name"
		}
	}
	for rest := text[len(root):]; rest != ""; {
		next, after, ok := cutStep(rest)
		if !ok {
			return nil, false
		}
		next.from = text[:len(text)-len(rest)]
		p.steps, rest = append(p.steps, next), after
	}
	return p, true
}

func cutStep(text string) (s step, rest string, ok bool) {
	switch text[0] {
	case '.':
		name := text[1:]
		if end := strings.IndexAny(name, ".["); end >= 0 {
			name, rest = name[:end], name[end:]
		}
		return step{name: name}, rest, isName(name)
	case '[':
		inside, rest, closed := strings.Cut(text[1:], "]")
		if inside == "*" {
			return step{index: anyIndex}, rest, closed
		}
		index, err := strconv.ParseUint(inside, 10, 31)
		return step{index: int(index)}, rest, closed && err == nil
	}
	return step{}, "", false
}

// isName refuses what is surely a slip, since a path that matches nothing disarms its rule.
func isName(name string) bool {
	return name != "" && name == strings.TrimSpace(name) && !strings.ContainsAny(name, "[]*")
}

func (p *path) ofGrant() bool { return len(p.steps) == 0 && !p.ofResult }

// fansOut reports whether p has a [*], and so may name many values.
func (p *path) fansOut() bool { return strings.Contains(p.text, "[*]") }

// namesSecret reports whether a name in p is that of a secret, or of several.
func (p *path) namesSecret() bool {
	return slices.ContainsFunc(p.steps, func(s step) bool { return credential.IsName(s.name) || secretName.MatchString(s.name) })
}

// secretName adds to credential.IsName what is common among arguments. It leaves out max_tokens, which is a count.
var secretName = regexp.MustCompile(`(?i)(passw(or)?d|passphrase|api_?key|credential|secret)s?$|^(tokens|pwd|pass)$`)

// overlaps reports whether one path can name a value at or under the other's.
func (p *path) overlaps(other *path) bool {
	for i := range min(len(p.steps), len(other.steps)) {
		a, b := p.steps[i], other.steps[i]
		if (a.name == "") != (b.name == "") {
			break // they disagree about the shape, and redaction then takes the whole value
		}
		if !sameName(a.name, b.name) || a.index != b.index && a.index != anyIndex && b.index != anyIndex {
			return false
		}
	}
	return !p.ofGrant() && !other.ofGrant() && p.ofResult == other.ofResult
}

// fault is why a call cannot be judged: a server might read it otherwise than we do.
type fault struct {
	subject   string // the path at fault; a test of one value leaves it to its caller
	complaint string // the rest of the sentence, free of the call's values
}

func wrongType(want string, got rawjson.Value) *fault {
	return &fault{complaint: fmt.Sprintf("must be %s, but it is %s", want, got.Kind())}
}

func (f *fault) of(subject string) *fault {
	if f != nil && f.subject == "" {
		f.subject = subject
	}
	return f
}

// visit calls test on each value that p names in c, and stops at a fault.
// A path that ends early names one missing value.
func (p *path) visit(c *Input, test func(rawjson.Value) *fault) *fault {
	var root rawjson.Value
	switch {
	case p.ofGrant():
		root = p.grantValue(c)
	case p.ofResult:
		root = c.result
	default:
		root = c.argumentsWith(p.steps[0].name)
	}
	return walk(root, p.steps, test).of(p.text)
}

// longArgument is the size from which a value is worth scanning only once.
const longArgument = 1024

// argumentsWith is the arguments, or a copy that serves as well to read that one:
// it has all their names, but not their long values, which every path would scan again.
func (c *Input) argumentsWith(name string) rawjson.Value {
	if len(c.Arguments) <= longArgument {
		return c.Arguments
	}
	if len(c.abridgedFrom) != len(c.Arguments) || &c.abridgedFrom[0] != &c.Arguments[0] {
		c.abridged, c.abridgedFrom = c.Arguments.Abridged(longArgument), c.Arguments
	}
	if c.abridged == nil || c.abridged.Get(name).Kind() == rawjson.Null {
		return c.Arguments
	}
	return c.abridged
}

func (p *path) grantValue(c *Input) rawjson.Value {
	if p.label == "" {
		return rawjson.Quote(c.Grant)
	}
	if value, found := c.Labels[p.label]; found {
		return rawjson.Quote(value)
	}
	return nil
}

func walk(v rawjson.Value, steps []step, test func(rawjson.Value) *fault) *fault {
	if len(steps) == 0 || v.Missing() {
		return test(v)
	}
	s := steps[0]
	if v.Kind() != s.enters() {
		return wrongType(s.enters().String(), v).of(s.from)
	}
	if s.name != "" {
		found, f := member(v, s.name)
		if f != nil {
			return f.of(s.from)
		}
		return walk(found, steps[1:], test)
	}
	if s.index != anyIndex {
		return walk(elementAt(v, s.index), steps[1:], test)
	}
	for element := range v.Elements() {
		if f := walk(element, steps[1:], test); f != nil {
			return f
		}
	}
	return nil
}

func (s step) enters() rawjson.Kind {
	if s.name == "" {
		return rawjson.List
	}
	return rawjson.Object
}

func member(object rawjson.Value, name string) (rawjson.Value, *fault) {
	found, lookalike := object.Lookup(name)
	if lookalike != "" {
		return nil, &fault{complaint: fmt.Sprintf("has the name %s, which differs only by case from %s; use that spelling alone", quote(lookalike), quote(name))}
	}
	if hasOtherForms(name) {
		for sent := range object.Members() {
			if sent != name && sameName(sent, name) {
				return nil, &fault{complaint: fmt.Sprintf("has the name %+q, which is another Unicode form of %+q; use that spelling alone", clip(sent, maxQuoted), name)}
			}
		}
	}
	return found, nil
}

func elementAt(list rawjson.Value, index int) rawjson.Value {
	for element := range list.Elements() {
		if index == 0 {
			return element
		}
		index--
	}
	return nil
}
