package schema

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

// generator draws from few names and values, so that a value often meets a schema's edges.
type generator struct{ *rand.Rand }

func (g generator) pick(from ...string) string { return from[g.IntN(len(from))] }

func (g generator) several(one func() string) string {
	all := []string{one()}
	for g.IntN(2) == 0 && len(all) < 3 {
		all = append(all, one())
	}
	return strings.Join(all, ",")
}

func (g generator) object(name func() string, value func(name string) string) rawjson.Value {
	object := rawjson.Empty
	for range g.IntN(4) {
		chosen := name()
		object = object.With(chosen, rawjson.Value(value(chosen)))
	}
	return object
}

func (g generator) name() string { return g.pick("a", "a", "b", "k", "A", "\u212a") }

func (g generator) number() string {
	return g.pick("0", "-0", "1", "1", "2", "-1", "1.0", "1.5", "1e0", "9007199254740993", "9223372036854775808")
}

func (g generator) value(depth int) string {
	switch n := g.IntN(8); {
	case n < 2 && depth > 0:
		return strings.Replace(string(g.object(g.name, func(string) string { return g.value(depth - 1) })), `"b"`, g.pick(`"b"`, `"\u0062"`), 1)
	case n == 2 && depth > 0:
		return "[" + g.several(func() string { return g.value(depth - 1) }) + "]"
	case n < 5:
		return g.number()
	}
	return g.pick("null", "true", "false", "[]", `""`, `"a"`, `"\u0061"`, `"ab"`, `"é"`, `"\ud83d\ude00"`, `"1"`, `"\n"`)
}

func (g generator) schema(depth int) string {
	if depth == 0 {
		return g.pick("{}", "{}", "true", "false", `{"type":"null"}`, `{"type":"string"}`, `{"$ref":"#/$defs/d"}`)
	}
	sub := func() string { return g.schema(depth - 1) }
	keywords := strings.Fields(`type type properties properties properties required additionalProperties items anyOf anyOf allOf oneOf not if then else
		enum const default minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength minItems maxItems maxProperties
		pattern format uniqueItems prefixItems contains propertyNames unevaluatedProperties patternProperties $ref`)
	return string(g.object(func() string { return g.pick(keywords...) }, func(keyword string) string {
		switch keyword {
		case "type":
			return g.pick(`"object"`, `"array"`, `"string"`, `"integer"`, `"number"`, `"boolean"`, `["integer","null"]`)
		case "properties", "patternProperties":
			return string(g.object(g.name, func(string) string { return sub() }))
		case "required":
			return g.pick(`["a"]`, `["a","b"]`, `["A"]`)
		case "anyOf", "allOf", "oneOf", "prefixItems":
			return "[" + g.several(sub) + "]"
		case "enum":
			return "[" + g.several(func() string { return g.value(1) }) + "]"
		case "const":
			return g.value(1)
		case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf":
			return g.number()
		case "minLength", "maxLength", "minItems", "maxItems", "maxProperties":
			return g.pick("0", "1", "2")
		}
		if fixed := map[string]string{"default": "null", "pattern": `"^a"`, "format": `"email"`, "uniqueItems": "true", "$ref": `"#/$defs/d"`}[keyword]; fixed != "" {
			return fixed
		}
		return sub()
	}))
}

func TestQuickPassesOnlyWhatTheLibraryDoes(t *testing.T) {
	g, passed := generator{rand.New(rand.NewPCG(1, 2))}, 0
	for range 2000 {
		draft := g.pick("https://json-schema.org/draft/2020-12/schema", "http://json-schema.org/draft-07/schema#", "http://json-schema.org/draft-04/schema#")
		text := rawjson.Value(g.schema(3)).With("$schema", rawjson.Quote(draft)).With("$defs", rawjson.Empty.With("d", rawjson.Value(g.schema(1))))
		c, err := compile(text)
		for i := 0; err == nil && i < 50; i++ {
			v := parse(t, g.value(3))
			if !(&quick{compiled: c}).fits(c.root, v) {
				continue
			}
			passed++
			if mismatch, err := c.check(v, inSchema); mismatch != "" || err != nil {
				t.Fatalf("%s passed %s, but: %s %v", text, v, mismatch, err)
			}
		}
	}
	if passed < 10_000 {
		t.Errorf("only %d values passed", passed)
	}
}

func BenchmarkCheck(b *testing.B) {
	s := New(rawjson.Value(`{"type":"object","required":["session","packages"],"additionalProperties":false,` +
		`"properties":{"session":{"type":"string"},"packages":{"type":"array","items":{"type":"string"}}}}`))
	for name, arguments := range map[string]string{"small": `"s"`, "32 KB": `"` + strings.Repeat(`print(\"a line of code\", 1 + 1)\n`, 1000) + `"`} {
		v := rawjson.Value(`{"session":` + arguments + `,"packages":["numpy","pandas"]}`)
		b.Run(name, func(b *testing.B) {
			for b.ReportAllocs(); b.Loop(); {
				if mismatch, err := s.Check(b.Context(), "", v, slices.Clone); mismatch != "" || err != nil {
					b.Fatal(mismatch, err)
				}
			}
		})
	}
}
