package schema

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

func parse(t *testing.T, text string) rawjson.Value {
	t.Helper()
	if text == "" {
		return nil
	}
	v, err := rawjson.Parse([]byte(text), rawjson.DefaultDepth)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func ofX(schema string) string { return `{"properties":{"x":` + schema + `}}` }

// doubling is a schema of linear size whose every level uses the next one twice.
func doubling(keyword string) string {
	var levels strings.Builder
	for i := range 60 {
		fmt.Fprintf(&levels, `"%d":{%q:[{"$ref":"#/$defs/%[3]d"},{"$ref":"#/$defs/%[3]d"}]},`, i, keyword, i+1)
	}
	return `{"$ref":"#/$defs/0","$defs":{` + levels.String() + `"60":false}}`
}

func TestMismatches(t *testing.T) {
	const optional = `{"anyOf":[{"type":"integer","minimum":1},{"type":"null"}]}`
	nest := strings.Repeat(`{"x":`, 60) + "1" + strings.Repeat("}", 60)
	for _, c := range []struct{ schema, arguments, want string }{
		{`{"type":"object"}`, ``, ``},
		{`{"required":["x"]}`, ``, `args.x is required`},
		{ofX(`{"type":"number"}`), `{"x":"SECRET"}`, `args.x must be a number, but it is a string`},
		{ofX(`{"items":{"type":"string"}}`), `{"x":["a",1,2]}`, `args.x.1 must be a string, but it is a number`},
		{ofX(`{"enum":["a",1,null]}`), `{"x":"SECRET"}`, `args.x must be one of ["a",1,null]`},
		{ofX(`{"pattern":"^a+$"}`), `{"x":"SECRET"}`, `args.x must match ^a+$`},
		{ofX(`{"maxProperties":0}`), `{"x":{"a":"SECRET"}}`, `args.x does not meet the schema's "maxProperties"`},
		{ofX(optional), `{"x":"SECRET"}`, `args.x must be a whole number or null, but it is a string`},
		{ofX(optional), `{"x":0}`, `args.x must be at least 1`},
		{ofX(`{"maximum":9007199254740992}`), `{"x":9007199254740993}`, `args.x must be at most 9007199254740992`},
		{ofX(`{"multipleOf":0.1}`), `{"x":0.3}`, ``},
		{ofX(`{"type":"integer"}`), `{"x":1e999999999}`, `args.x has more than 400 digits, or an exponent beyond that`},
		{`{"additionalProperties":false}`, `{"z":1,"a\u001b":1}`, `args.a\u{001B} is not a field that the tool takes`},
		{`{"anyOf":[true,{"properties":{"x":true}}]}`, `{"X":1}`, `args.X differs only by case from args.x`},
		{`{}`, `{"x":[1e999]}`, `args.x.0 has more than 400 digits, or an exponent beyond that`},
		{ofX(`true`), `{"X":1}`, `args.X differs only by case from args.x`},
		{ofX(`{"items":{"$ref":"#"}}`), `{"x":[{"X":1}]}`, `args.x.0.X differs only by case from args.x.0.x`},
		{`{"properties":{"x":true,"X":true}}`, `{"x":1,"X":1}`, ``},
		{ofX(`{"type":"array","default":null}`), `{"x":null}`, ``},
		{ofX(`{"type":"array","default":null}`), `{"x":1}`, `args.x must be a list, but it is a number`},
		{ofX(`{"type":"array"}`), `{"x":null}`, `args.x must be a list, but it is null`},
		{`{"required":["x"],"properties":{"x":{"type":"array","default":null}}}`, `{"x":null}`, `args.x must be a list, but it is null`},
		{`{"$schema":"http://json-schema.org/draft-07/schema#","properties":{"x":{"format":"email"}}}`, `{"x":"SECRET"}`, ``},
		{ofX(`{"$ref":"#"}`), nest, ``},
		{ofX(`{"allOf":[{"$ref":"#"},{"$ref":"#"}]}`), nest, errTooCostly.Error()},
		{doubling("anyOf"), `{}`, errTooCostly.Error()},
		{doubling("allOf"), `{}`, errTooCostly.Error()},
		{ofX(`{"pattern":"[ab]{1000}c"}`), `{"x":"` + strings.Repeat("a", 1<<20) + `"}`, errTooCostly.Error()},
		{ofX(`{"type":"string"}`), `{"x":"` + strings.Repeat("a", 4<<20) + `"}`, ``},
		{`{}`, `{"x":[` + strings.Repeat("[],", maxArgumentValues) + `0]}`, `args holds more than 100000 values`},
	} {
		if got, err := New(parse(t, c.schema)).Check(t.Context(), "", parse(t, c.arguments), slices.Clone); got != c.want || err != nil {
			t.Errorf("%.100s on %.100s: got %q, %v; want %q", c.schema, c.arguments, got, err, c.want)
		}
	}
}

func TestUnusableSchemas(t *testing.T) {
	file := filepath.Join(t.TempDir(), "schema.json")
	if err := os.WriteFile(file, []byte(`{}`), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ schema, want string }{
		{``, "no input schema"},
		{`7`, "must be a boolean or an object"},
		{ofX(`{"type":"text"}`), "inputSchema.properties.x.type"},
		{`{"$ref":"file://` + file + `"}`, "never loaded"},
		{`{"$schema":"file://` + file + `"}`, "never loaded"},
		{`{"not":{"$ref":"#"}}`, "leads back to itself"},
		{`{"$dynamicAnchor":"a","items":{"$dynamicRef":"#a"}}`, "$dynamicRef"},
		{`{"maximum":1e999999999}`, "inputSchema.maximum has more than"},
		{`{"pattern":"(?=a)"}`, "inputSchema.pattern is not a usable regex"},
		{`{"pattern":"` + strings.Repeat("a{1000}", 30) + `"}`, "too large"},
		{`{"title":"` + strings.Repeat("a", maxSchemaSize) + `"}`, "larger than"},
		{`{"anyOf":[` + strings.Repeat("{},", maxSchemaValues) + `{}]}`, "more than 5000 values"},
		{strings.Repeat(`{"not":`, 70) + "{}" + strings.Repeat("}", 70), "deep"},
	} {
		if _, err := New(parse(t, c.schema)).Check(t.Context(), "", nil, slices.Clone); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.100s: got %v, want %q", c.schema, err, c.want)
		}
	}
}

func TestRealToolsTakeTheirOwnDefaults(t *testing.T) {
	files, _ := filepath.Glob("../../../../testdata/catalogues/*.json")
	checked := 0
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for tool := range parse(t, string(text)).Get("tools").Elements() {
			schema, arguments := tool.Get("inputSchema"), rawjson.Empty
			for name, property := range schema.Get("properties").Members() {
				arguments = arguments.With(name, property.Get("default"))
			}
			for name := range schema.Get("required").Elements() {
				arguments = arguments.With(name.Text(), example(schema.Get("properties").Get(name.Text())))
			}
			if mismatch, err := New(schema).Check(t.Context(), "", arguments, slices.Clone); mismatch != "" || err != nil {
				t.Errorf("%s: %q, %v", tool.Get("name"), mismatch, err)
			}
			s := New(schema)
			if n := testing.AllocsPerRun(1, func() { _, _ = s.Check(t.Context(), "", arguments, slices.Clone) }); n > 0 {
				t.Errorf("%s: a passing check made %v allocations", tool.Get("name"), n)
			}
			checked++
		}
	}
	if checked == 0 {
		t.Fatal("no tools were found")
	}
}

func example(property rawjson.Value) rawjson.Value {
	for choice := range property.Get("enum").Elements() {
		return choice
	}
	return rawjson.Value(map[string]string{"string": `"a"`, "array": `["a"]`, "integer": "1", "number": "1"}[property.Get("type").Text()])
}
