// Package schema checks a call's arguments against its tool's input schema.
// Neither is trusted, so the work is counted before it is done.
package schema

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

const (
	maxSchemaSize = 256 << 10
	maxCached     = 512
	maxCachedSize = 4 << 20
)

// Checker keeps the schemas that it has compiled. Its zero value is ready, and
// it is safe for concurrent use.
type Checker struct {
	mu     sync.Mutex
	byText map[string]func() (*compiled, error)
	size   int

	heavy turns
}

// Check returns a clause that says how the arguments miss the schema, or "" if they
// fit. The clause never quotes a value of the arguments, and names fields by what
// shown leaves of their paths. An error means that the schema is missing or cannot be used,
// or that ctx ended while the check waited for those of other owners.
func (c *Checker) Check(ctx context.Context, owner string, inputSchema, arguments rawjson.Value, shown func(path []string) []string) (mismatch string, err error) {
	switch {
	case inputSchema.Missing():
		return "", errors.New("the tool declares no input schema")
	case len(inputSchema) > maxSchemaSize:
		return "", fmt.Errorf("the tool's input schema is larger than %d KiB", maxSchemaSize>>10)
	}
	s, err := c.entry(inputSchema)()
	if err != nil {
		return "", fmt.Errorf("the tool's input schema cannot be used: %w", err)
	}
	if arguments.Missing() {
		arguments = rawjson.Empty
	}
	name := func(path []string) string { return field("args", shown(path)) }
	values, err := count(arguments, name, maxArgumentValues)
	if err != nil {
		return err.Error(), nil //nolint:nilerr // the arguments are at fault, not the schema
	}
	if values > manyValues {
		done, err := c.heavy.take(ctx, owner)
		if err != nil {
			return "", err
		}
		defer done()
	}
	return s.check(arguments, name)
}

// entry compiles outside the lock, so that a slow schema delays only its own tool.
func (c *Checker) entry(text rawjson.Value) func() (*compiled, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if found := c.byText[string(text)]; found != nil {
		return found
	}
	if c.byText == nil || len(c.byText) >= maxCached || c.size+len(text) > maxCachedSize {
		c.byText, c.size = map[string]func() (*compiled, error){}, 0
	}
	key := string(text)
	c.byText[key] = sync.OnceValues(func() (*compiled, error) { return compile(rawjson.Value(key)) })
	c.size += len(key)
	return c.byText[key]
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
