package schema

import (
	"errors"
	"maps"
	"regexp"
	"regexp/syntax"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

const (
	location       = "toolgate:///input-schema"
	maxSchemaDepth = 64
	maxPatternSize = 20_000 // instructions, of all the patterns of a schema
)

// compiled is a schema that is ready for use. Nothing changes it after compile.
type compiled struct {
	root        *jsonschema.Schema
	parts       map[*jsonschema.Schema]*part
	patterns    map[string]*pattern
	patternSize int64
}

// part is what a survey or a quick check needs to know about one subschema.
type part struct {
	inPlace  []*jsonschema.Schema // those that apply to the same value
	declared map[string]string    // its properties by their folded names
	steps    int64
	outline
}

type pattern struct {
	*regexp.Regexp
	size int64
}

type noLoader struct{}

func (noLoader) Load(string) (any, error) { return nil, errors.New("other documents are never loaded") }

func compile(text rawjson.Value) (*compiled, error) {
	if _, err := rawjson.Parse(text, maxSchemaDepth); err != nil {
		return nil, err
	}
	if _, err := count(text, inSchema, maxSchemaValues); err != nil {
		return nil, err
	}
	document, err := build(tokensOf(text))
	if err != nil {
		return nil, err
	}
	c := &compiled{parts: map[*jsonschema.Schema]*part{anything: newPart(anything)}, patterns: map[string]*pattern{}}
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft2020)
	compiler.UseLoader(noLoader{})
	compiler.UseRegexpEngine(c.compilePattern)
	if err = compiler.AddResource(location, document); err == nil {
		c.root, err = compiler.Compile(location)
	}
	if err != nil {
		return nil, brief(err)
	}
	if err := c.adopt(c.root); err != nil {
		return nil, err
	}
	return c, c.refuseLoops()
}

// brief is a compiler's error on one line of bounded length.
func brief(err error) error {
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		if failure, ok := errors.AsType[*jsonschema.ValidationError](invalid.Err); ok {
			return errors.New(explain(inSchema, failure))
		}
	}
	return errors.New(diag.Visible(diag.Clip(err.Error(), 300)))
}

func (c *compiled) compilePattern(source string) (jsonschema.Regexp, error) {
	if known := c.patterns[source]; known != nil {
		return known, nil
	}
	tree, err := syntax.Parse(source, syntax.Perl)
	if err != nil {
		return nil, err
	}
	size := instructions(tree)
	if c.patternSize += size; c.patternSize > maxPatternSize {
		return nil, errors.New("the patterns are too large")
	}
	expression, err := regexp.Compile(source)
	if err != nil {
		return nil, err
	}
	c.patterns[source] = &pattern{expression, size}
	return c.patterns[source], nil
}

// instructions estimates the size of an expression's program without building it.
func instructions(tree *syntax.Regexp) int64 {
	size := int64(1)
	if tree.Op == syntax.OpLiteral {
		size = int64(len(tree.Rune))
	}
	for _, sub := range tree.Sub {
		size += instructions(sub)
	}
	return size * int64(max(1, tree.Min, tree.Max))
}

// adopt adjusts and records s, and every schema that it leads to.
func (c *compiled) adopt(s *jsonschema.Schema) error {
	if c.parts[s] != nil {
		return nil
	}
	if s.DynamicRef != nil || s.RecursiveRef != nil {
		return errors.New("it uses $dynamicRef or $recursiveRef, whose cost cannot be bounded")
	}
	s.Format = nil // only describes a value since draft 2019-09, and servers treat it so
	allowNullDefaults(s)
	c.parts[s] = newPart(s)
	for _, next := range slices.Concat(c.parts[s].inPlace, nested(s)) {
		if err := c.adopt(next); err != nil {
			return err
		}
	}
	return nil
}

// allowNullDefaults lets a caller spell out the default of {"type": "array", "default": null}.
func allowNullDefaults(s *jsonschema.Schema) {
	for name, property := range s.Properties {
		if property.Default != nil && *property.Default == nil && !slices.Contains(s.Required, name) {
			s.Properties[name] = &jsonschema.Schema{If: &jsonschema.Schema{Const: new(any)}, Else: property}
		}
	}
}

func newPart(s *jsonschema.Schema) *part {
	p := &part{declared: map[string]string{}, steps: 1 + int64(len(s.Required))}
	p.inPlace = slices.Concat(schemas(s.Ref, s.Not, s.If, s.Then, s.Else), s.AllOf, s.AnyOf, s.OneOf, slices.Collect(maps.Values(s.DependentSchemas)))
	for _, dependency := range s.Dependencies {
		names, _ := dependency.([]string)
		p.steps += 1 + int64(len(names))
		p.inPlace = append(p.inPlace, schemas(dependency)...)
	}
	for _, names := range s.DependentRequired {
		p.steps += 1 + int64(len(names))
	}
	if s.Enum != nil {
		p.steps += bulk(s.Enum.Values)
	}
	if s.Const != nil {
		p.steps += bulk(*s.Const)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		p.declared[rawjson.Fold(name)] = name
	}
	p.outline = newOutline(s, len(p.inPlace)+len(nested(s)) == 0)
	return p
}

// nested are the subschemas that apply to the members, names or elements of a value.
func nested(s *jsonschema.Schema) []*jsonschema.Schema {
	return slices.Concat(
		slices.Collect(maps.Values(s.Properties)), slices.Collect(maps.Values(s.PatternProperties)),
		schemas(s.PropertyNames, s.AdditionalProperties, s.UnevaluatedProperties),
		schemas(s.PrefixItems, s.Items, s.Items2020, s.AdditionalItems, s.Contains, s.UnevaluatedItems))
}

// schemas gathers those in keywords that may hold one, several or none.
func schemas(keywords ...any) (all []*jsonschema.Schema) {
	for _, keyword := range keywords {
		if one, _ := keyword.(*jsonschema.Schema); one != nil {
			all = append(all, one)
		} else if several, ok := keyword.([]*jsonschema.Schema); ok {
			all = append(all, several...)
		}
	}
	return all
}

// refuseLoops finds references that come back without moving into the value.
func (c *compiled) refuseLoops() error {
	entered, cleared := map[*jsonschema.Schema]bool{}, map[*jsonschema.Schema]bool{}
	var loops func(*jsonschema.Schema) bool
	loops = func(s *jsonschema.Schema) bool {
		if !entered[s] {
			entered[s] = true
			cleared[s] = !slices.ContainsFunc(c.parts[s].inPlace, loops)
		}
		return !cleared[s]
	}
	for s := range c.parts {
		if loops(s) {
			return errors.New("a $ref leads back to itself")
		}
	}
	return nil
}
