package config

import (
	"bytes"
	"errors"
	"regexp"
	"sync"

	"github.com/BurntSushi/toml"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
)

// source is a parsed file that can say where its keys stand.
type source struct {
	path string
	text []byte
	root toml.Primitive

	mu   sync.Mutex // decoding changes meta
	meta toml.MetaData
}

// quotedText matches where the parser quotes the file, which may be a secret.
var quotedText = regexp.MustCompile(`"[^"]{6,}"`)

func parse(path string, text []byte) (*source, map[string]any, error) {
	s := &source{path: path, text: text}
	var values map[string]any
	var err error
	if s.meta, err = toml.Decode(string(text), &s.root); err == nil {
		err = s.meta.PrimitiveDecode(s.root, &values)
	}
	if err == nil {
		return s, values, nil
	}
	at, message := diag.Position{File: path}, err.Error()
	if syntax, ok := errors.AsType[toml.ParseError](err); ok {
		at, message = diag.At(path, text, s.clamp(syntax.Position.Start)), syntax.Message
	}
	var problems diag.Problems
	problems.Add(at, `not valid TOML: %s; each key stands once, as name = "text" or name = 123`,
		diag.Clip(quotedText.ReplaceAllString(message, "other text"), 200))
	return nil, nil, problems
}

func (s *source) clamp(offset int) int { return max(0, min(offset, len(s.text))) }

// Position is where a key, such as "upstreams", "sandbox", "policy", stands in
// the file, or where the nearest table above it does.
func (c *Config) Position(key ...string) diag.Position {
	if c.source == nil {
		return diag.Position{File: c.Path}
	}
	s := c.source
	s.mu.Lock()
	defer s.mu.Unlock()
	offset, _ := s.find(s.root, key)
	return diag.At(s.path, s.text, offset)
}

// find is the offset of the longest start of key that is in the table.
func (s *source) find(table toml.Primitive, key []string) (int, bool) {
	if len(key) == 0 {
		return 0, false
	}
	value, ok := s.members(table)[key[0]]
	if !ok {
		return 0, false
	}
	if offset, ok := s.find(value, key[1:]); ok {
		return offset, true
	}
	offset, ok := s.valueOffset(value)
	return s.keyOffset(key[0], offset), ok
}

func (s *source) members(table toml.Primitive) map[string]toml.Primitive {
	var members map[string]toml.Primitive
	if s.meta.PrimitiveDecode(table, &members) != nil {
		return nil
	}
	return members
}

// refusal fails to decode any value: the parser reveals positions only in errors.
type refusal struct{}

func (*refusal) UnmarshalTOML(any) error { return errors.ErrUnsupported }

// valueOffset is where a value starts. A table that is only implied, as a is by
// [a.b], starts where its first member does.
func (s *source) valueOffset(value toml.Primitive) (offset int, found bool) {
	refused, ok := errors.AsType[toml.ParseError](s.meta.PrimitiveDecode(value, &refusal{}))
	if ok && refused.Position.Line > 0 {
		return s.clamp(refused.Position.Start), true
	}
	for _, member := range s.members(value) {
		if at, ok := s.valueOffset(member); ok && (!found || at < offset) {
			offset, found = at, true
		}
	}
	return offset, found
}

// keyOffset steps back from a value to its key on the same line.
func (s *source) keyOffset(key string, value int) int {
	line := bytes.LastIndexByte(s.text[:value], '\n') + 1
	if i := bytes.LastIndex(s.text[line:value], []byte(key)); i >= 0 {
		return line + i
	}
	return value
}
