// Package jsonc reads JSON with comments, as people write it, and reports each
// problem with its line and column.
package jsonc

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

// maxDepth bounds nesting in a document, because hujson recurses without a bound.
const maxDepth = 64

// Node is a value in a JSON file with comments, and knows where it stands.
// A nil Node is an absent one.
type Node struct {
	Kind     rawjson.Kind
	Literal  rawjson.Value // set unless it is a list or an object
	Children []*Node       // elements or members, in order
	parent   *Node
	Name     string // its key, or its index in a list
	At       diag.Position
	NameAt   diag.Position // of its key; At, if it has none
	problems *diag.Problems
}

// Read is the root of a file, or nil if its syntax is broken. Whatever
// is wrong with the file or, later, with any of its nodes is added to problems.
func Read(file string, text []byte, problems *diag.Problems) *Node {
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	if offset, found := tooDeep(text); found {
		problems.Add(diag.At(file, text, offset), "nested more than %d levels deep; flatten it", maxDepth)
		return nil
	}
	// hujson wants a line break after a final comment.
	root, err := hujson.Parse(append(text[:len(text):len(text)], '\n'))
	if err != nil {
		problems.Add(diag.At(file, text, errorOffset(text, err)),
			"%s; the file must be JSON, in which comments and trailing commas are allowed", diag.Clip(errors.Unwrap(err).Error(), 200))
		return nil
	}
	b := builder{text: text, at: diag.At(file, text, 0), problems: problems}
	return b.build(root, nil, "")
}

// errorOffset recovers the offset that hujson gives only as text, with a column in bytes.
func errorOffset(text []byte, err error) int {
	line, column := 1, 1
	_, _ = fmt.Sscanf(err.Error(), "hujson: line %d, column %d", &line, &column) // else the start of the file
	offset := column - 1
	for content := range bytes.Lines(text) {
		if line--; line == 0 {
			break
		}
		offset += len(content)
	}
	return offset
}

func tooDeep(text []byte) (offset int, found bool) {
	depth := 0
	for at := 0; at < len(text); at++ {
		switch rest := text[at:]; {
		case rest[0] == '"':
			for at++; at < len(text) && text[at] != '"'; at++ {
				if text[at] == '\\' {
					at++
				}
			}
		case bytes.HasPrefix(rest, []byte("//")):
			comment, _, _ := bytes.Cut(rest, []byte("\n"))
			at += len(comment)
		case bytes.HasPrefix(rest, []byte("/*")):
			comment, _, _ := bytes.Cut(rest[2:], []byte("*/"))
			at += len(comment) + 3
		case rest[0] == '{' || rest[0] == '[':
			if depth++; depth > maxDepth {
				return at, true
			}
		case rest[0] == '}' || rest[0] == ']':
			depth--
		}
	}
	return 0, false
}

// builder visits values in the order of the text, so that it counts lines once.
type builder struct {
	text     []byte
	offset   int
	at       diag.Position
	problems *diag.Problems
}

func (b *builder) advance(offset int) diag.Position {
	passed := b.text[b.offset:offset]
	if last := bytes.LastIndexByte(passed, '\n'); last >= 0 {
		b.at.Line += bytes.Count(passed, []byte("\n"))
		b.at.Column, passed = 1, passed[last+1:]
	}
	b.at.Column += utf8.RuneCount(passed)
	b.offset = offset
	return b.at
}

func (b *builder) build(source hujson.Value, parent *Node, name string) *Node {
	at := b.advance(source.StartOffset)
	n := &Node{parent: parent, Name: name, At: at, NameAt: at, problems: b.problems}
	switch value := source.Value.(type) {
	case *hujson.Object:
		n.Kind = rawjson.Object
		b.addMembers(n, value)
	case *hujson.Array:
		n.Kind = rawjson.List
		for i, element := range value.Elements {
			n.Children = append(n.Children, b.build(element, n, strconv.Itoa(i)))
		}
	case hujson.Literal:
		var err error
		if n.Literal, err = rawjson.Parse(bytes.Clone(value), 1); err != nil {
			n.Fail("this string is not valid Unicode; save the file as UTF-8")
			n.Literal = rawjson.Quote(value.String())
		}
		n.Kind = n.Literal.Kind()
	}
	return n
}

func (b *builder) addMembers(n *Node, object *hujson.Object) {
	lines := make(map[string]int, len(object.Members))
	for _, member := range object.Members {
		key := b.build(member.Name, n, "")
		child := b.build(member.Value, n, key.Literal.Text())
		child.NameAt = key.At
		if line, repeated := lines[child.Name]; repeated {
			child.FailName("the key %s is repeated; merge it with the one on line %d", quote(child.Name), line)
			continue
		}
		lines[child.Name] = key.At.Line
		n.Children = append(n.Children, child)
	}
}

// Get is the member with that key, or the element with that index.
func (n *Node) Get(name string) *Node {
	if n == nil {
		return nil
	}
	for _, child := range n.Children {
		if child.Name == name {
			return child
		}
	}
	return nil
}

// Pointer is the JSON pointer (RFC 6901) of n.
func (n *Node) Pointer() string {
	if n.parent == nil {
		return ""
	}
	return n.parent.Pointer() + "/" + strings.ReplaceAll(strings.ReplaceAll(n.Name, "~", "~0"), "/", "~1")
}

// Find follows a JSON pointer as far as it leads.
func (n *Node) Find(pointer string) *Node {
	for _, name := range strings.Split(pointer, "/")[1:] {
		child := n.Get(strings.ReplaceAll(strings.ReplaceAll(name, "~1", "/"), "~0", "~"))
		if child == nil {
			break
		}
		n = child
	}
	return n
}

// Value is n as plain JSON.
func (n *Node) Value() rawjson.Value {
	if n == nil {
		return nil
	}
	return n.appendTo(nil)
}

func (n *Node) appendTo(out []byte) []byte {
	if n.Literal != nil {
		return append(out, n.Literal...)
	}
	brackets := "[]"
	if n.Kind == rawjson.Object {
		brackets = "{}"
	}
	out = append(out, brackets[0])
	for i, child := range n.Children {
		if i > 0 {
			out = append(out, ',')
		}
		if n.Kind == rawjson.Object {
			out = append(rawjson.AppendQuote(out, child.Name), ':')
		}
		out = child.appendTo(out)
	}
	return append(out, brackets[1])
}
