package schema

import (
	"bytes"
	"cmp"
	"math/big"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

// quickFields are the fields of a schema that quick checks, and then those that demand nothing.
var quickFields = strings.Fields(`Bool Types Enum Const Ref AllOf AnyOf If Else Properties Required AdditionalProperties
	Items Items2020 MinItems MaxItems MinLength MaxLength Pattern Minimum Maximum ExclusiveMinimum ExclusiveMaximum
	DraftVersion Location ID Anchor Title Description Default Comment ReadOnly WriteOnly Examples Deprecated`)

// outline is what quick needs to know about one subschema, besides the schema itself.
type outline struct {
	known        bool // it has no field that quick does not know
	flat         bool // it leads to no other schema
	types        []string
	literals     map[string]bool // the spellings of its enum or const
	required     map[string]bool
	alternatives []*jsonschema.Schema
}

func newOutline(s *jsonschema.Schema, flat bool) outline {
	o := outline{flat: flat, required: map[string]bool{}, literals: map[string]bool{}, alternatives: s.AnyOf}
	_, byPosition := s.Items.([]*jsonschema.Schema)
	o.known = !byPosition && (s.Enum == nil || s.Const == nil) && (s.If == nil) == (s.Else == nil) && (s.If == nil || s.AnyOf == nil)
	for field, value := range reflect.ValueOf(s).Elem().Fields() {
		o.known = o.known && (!field.IsExported() || value.IsZero() || slices.Contains(quickFields, field.Name))
	}
	if s.If != nil {
		o.alternatives = schemas(s.If, s.Else) // without a "then", either suffices
	}
	if s.Types != nil {
		o.types = s.Types.ToStrings()
	}
	if s.Const != nil {
		o.literals[literal(*s.Const)] = true
	} else if s.Enum != nil {
		for _, value := range s.Enum.Values {
			o.literals[literal(value)] = true
		}
	}
	for _, name := range s.Required {
		o.required[name] = true
	}
	return o
}

// quick checks the common keywords on the text itself. It can only find that a value
// certainly fits. Whatever else it meets, and every failure, is left to the library.
type quick struct {
	*compiled
	steps int64 // every value takes one, so their number is bounded too
	depth int
}

const maxQuickDepth = 256

// anything stands where a schema says nothing, since the values there are bounded too.
var anything = new(jsonschema.Schema)

func (q *quick) fits(s *jsonschema.Schema, v rawjson.Value) bool {
	p := q.parts[s]
	q.steps += p.steps + int64(len(v)/bytesPerStep)
	q.depth++
	defer func() { q.depth-- }()
	switch {
	case q.steps > maxArgumentValues, q.depth > maxQuickDepth, !p.known, s.Bool != nil && !*s.Bool:
		return false
	case s.Types != nil && !hasType(p.types, v), (s.Enum != nil || s.Const != nil) && !p.literals[string(v)]:
		return false
	case s.Ref != nil && !q.fits(s.Ref, v), p.alternatives != nil && !q.fitsOne(p.alternatives, v):
		return false
	}
	for _, each := range s.AllOf {
		if !q.fits(each, v) {
			return false
		}
	}
	switch v.Kind() {
	case rawjson.Object:
		return q.fitsObject(s, p, v)
	case rawjson.List:
		return q.fitsList(s, v)
	case rawjson.String:
		return q.fitsString(s, v)
	case rawjson.Number:
		return fitsNumber(s, v)
	}
	return true
}

var typeOf = [...]string{
	rawjson.Null: "null", rawjson.Bool: "boolean", rawjson.Number: "number", rawjson.String: "string", rawjson.List: "array", rawjson.Object: "object",
}

func hasType(types []string, v rawjson.Value) bool {
	return slices.Contains(types, typeOf[v.Kind()]) || v.Kind() == rawjson.Number && slices.Contains(types, "integer") && !bytes.ContainsAny(v, ".eE")
}

// fitsOne must not skip an alternative that could declare a name of v's in another case.
func (q *quick) fitsOne(alternatives []*jsonschema.Schema, v rawjson.Value) bool {
	deep := func(s *jsonschema.Schema) bool { return !q.parts[s].flat }
	q.steps += int64(len(alternatives))
	if i := slices.IndexFunc(alternatives, deep); i >= 0 && (v.Kind() == rawjson.Object || v.Kind() == rawjson.List) {
		return !slices.ContainsFunc(alternatives[i+1:], deep) && q.fits(alternatives[i], v)
	}
	return slices.ContainsFunc(alternatives, func(s *jsonschema.Schema) bool { return q.fits(s, v) })
}

func (q *quick) fitsObject(s *jsonschema.Schema, p *part, object rawjson.Value) bool {
	missing := len(p.required)
	for key, value := range object.RawMembers() {
		name := rawjson.Unquote(key)
		if p.required[string(name)] {
			missing--
		}
		applying := s.Properties[string(name)]
		if applying == nil {
			if allowed, isFlag := s.AdditionalProperties.(bool); isFlag && !allowed {
				return false
			}
			if _, alike := p.declared[rawjson.Fold(string(name))]; alike {
				return false
			}
			applying = orAnything(s.AdditionalProperties)
		}
		if !q.fits(applying, value) {
			return false
		}
	}
	return missing == 0
}

func orAnything(keyword any) *jsonschema.Schema {
	if s, _ := keyword.(*jsonschema.Schema); s != nil {
		return s
	}
	return anything
}

func (q *quick) fitsList(s *jsonschema.Schema, list rawjson.Value) bool {
	each, length := cmp.Or(s.Items2020, orAnything(s.Items)), 0
	for element := range list.Elements() {
		if length++; !q.fits(each, element) {
			return false
		}
	}
	return within(length, s.MinItems, s.MaxItems)
}

func within(n int, least, most *int) bool {
	return (least == nil || n >= *least) && (most == nil || n <= *most)
}

func (q *quick) fitsString(s *jsonschema.Schema, v rawjson.Value) bool {
	if s.Pattern == nil && s.MinLength == nil && s.MaxLength == nil {
		return true
	}
	text := rawjson.Unquote(v)
	if s.Pattern != nil {
		own, ok := s.Pattern.(*pattern)
		if !ok {
			return false
		}
		if q.steps += own.size * int64(len(text)) / matchesPerStep; q.steps > maxArgumentValues || !own.Match(text) {
			return false
		}
	}
	return within(utf8.RuneCount(text), s.MinLength, s.MaxLength)
}

// fitsNumber compares only whole numbers of 64 bits, which need no exact arithmetic.
func fitsNumber(s *jsonschema.Schema, v rawjson.Value) bool {
	if len(v) > maxDigits || bytes.ContainsAny(v, "eE") {
		return false
	}
	if cmp.Or(s.Minimum, s.Maximum, s.ExclusiveMinimum, s.ExclusiveMaximum) == nil {
		return true
	}
	n, err := strconv.ParseInt(string(v), 10, 64)
	is := func(bound *big.Rat, orders ...int) bool {
		return bound == nil || bound.IsInt() && bound.Num().IsInt64() && slices.Contains(orders, cmp.Compare(n, bound.Num().Int64()))
	}
	return err == nil && is(s.Minimum, 0, 1) && is(s.ExclusiveMinimum, 1) && is(s.Maximum, -1, 0) && is(s.ExclusiveMaximum, -1)
}
