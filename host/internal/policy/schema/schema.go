// Package schema checks a call's arguments against its tool's input schema.
// Neither is trusted, so the work is counted before it is done.
package schema

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/toolgate-mcp/toolgate/host/internal/fair"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

const maxSchemaSize = 256 << 10

// manyValues is how many a check may have without waiting for its turn. Decoded values
// and the validator's findings take hundreds of times the size of their text.
const manyValues = 1000

// heavy is shared by all schemas, since the memory that it bounds is the process's.
var heavy = fair.New(1)

// Schema is one tool's input schema. It is safe for concurrent use.
type Schema struct {
	Text     rawjson.Value
	once     sync.Once
	compiled *compiled
	err      error
}

// New is cheap: a schema is compiled when it is first used, and most never are.
func New(inputSchema rawjson.Value) *Schema { return &Schema{Text: inputSchema} }

func (s *Schema) compile() {
	switch {
	case s.Text.Missing():
		s.err = errors.New("the tool declares no input schema")
	case len(s.Text) > maxSchemaSize:
		s.err = fmt.Errorf("the tool's input schema is larger than %d KiB", maxSchemaSize>>10)
	default:
		if s.compiled, s.err = compile(s.Text); s.err != nil {
			s.err = fmt.Errorf("the tool's input schema cannot be used: %w", s.err)
		}
	}
}

// Check returns a clause that says how the arguments miss the schema, or "" if they
// fit. The clause never quotes a value of the arguments, and names fields by what
// shown leaves of their paths. An error means that the schema is missing or cannot be used,
// or that ctx ended while the check waited for those of other owners.
func (s *Schema) Check(ctx context.Context, owner string, arguments rawjson.Value, shown func(path []string) []string) (mismatch string, err error) {
	s.once.Do(s.compile)
	if s.err != nil {
		return "", s.err
	}
	if arguments.Missing() {
		arguments = rawjson.Empty
	}
	if (&quick{compiled: s.compiled}).fits(s.compiled.root, arguments) {
		return "", nil
	}
	name := func(path []string) string { return field("args", shown(path)) }
	values, err := count(arguments, name, maxArgumentValues)
	if err != nil {
		return err.Error(), nil //nolint:nilerr // the arguments are at fault, not the schema
	}
	if values > manyValues {
		turn := heavy.Take(ctx, owner, time.Time{})
		if turn == nil {
			return "", context.Cause(ctx)
		}
		defer heavy.Release(turn)
	}
	return s.compiled.check(arguments, name)
}

func (c *compiled) check(arguments rawjson.Value, name namer) (mismatch string, err error) {
	value, err := build(tokensOf(arguments))
	if err == nil {
		err = (&survey{compiled: c, name: name}).visit(c.root, value, 0)
	}
	if err != nil {
		return err.Error(), nil //nolint:nilerr // the arguments are at fault, not the schema
	}
	err = c.root.Validate(value)
	if failure, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		return explain(name, failure), nil
	}
	return "", err
}
