package policy

import (
	"bytes"
	"cmp"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson/jsonc"
)

// test judges one value that is neither absent nor null.
type test func(rawjson.Value) (holds bool, f *fault)

// operator is the "op" of a condition.
type operator struct {
	name         string
	phrase       string // completes "args.x must …"
	comparesText bool
	compile      func(operand *jsonc.Node) test
}

var operators = []operator{
	{"eq", "be", true, compileEqual},
	{"neq", "differ from", true, negated(compileEqual)},
	{"lt", "be less than", false, ordered(func(order int) bool { return order < 0 })},
	{"lte", "be at most", false, ordered(func(order int) bool { return order <= 0 })},
	{"gt", "be more than", false, ordered(func(order int) bool { return order > 0 })},
	{"gte", "be at least", false, ordered(func(order int) bool { return order >= 0 })},
	{"in", "be one of", true, compileIn},
	{"not_in", "be none of", true, negated(compileIn)},
	{"exists", "be", false, compileExists},
	{"regex", "match the pattern", true, compileRegex},
	{"contains", "contain", true, compileContains},
}

func readOperator(n *jsonc.Node) *operator {
	names := make([]string, len(operators))
	for i, op := range operators {
		names[i] = op.name
	}
	if i := slices.Index(names, n.Choice(names...)); i >= 0 {
		return &operators[i]
	}
	return nil
}

func negated(compile func(*jsonc.Node) test) func(*jsonc.Node) test {
	return func(operand *jsonc.Node) test {
		positive := compile(operand)
		return func(v rawjson.Value) (bool, *fault) {
			holds, f := positive(v)
			return !holds, f
		}
	}
}

func ordered(accepts func(order int) bool) func(*jsonc.Node) test {
	return func(operand *jsonc.Node) test {
		bound := numberOperand(operand)
		return func(v rawjson.Value) (bool, *fault) {
			n, f := numberArgument(v)
			return f == nil && accepts(n.compare(bound)), f
		}
	}
}

func numberOperand(operand *jsonc.Node) number {
	n, ok := readNumber(operand.Literal)
	if operand.Is(rawjson.Number) && !ok {
		operand.MustBe(readableNumber)
	}
	return n
}

func numberArgument(v rawjson.Value) (number, *fault) {
	if v.Kind() != rawjson.Number {
		return number{}, wrongType("a number", v)
	}
	n, ok := readNumber(v)
	if !ok {
		return number{}, &fault{complaint: "must be " + readableNumber}
	}
	return n, nil
}

func compileExists(operand *jsonc.Node) test {
	wanted := operand.Flag()
	return func(rawjson.Value) (bool, *fault) { return wanted, nil }
}

func compileRegex(operand *jsonc.Node) test {
	pattern, err := regexp.Compile(operand.Text())
	if err != nil {
		operand.Fail("%v; patterns are RE2, without lookaround or backreferences", err)
	}
	return func(v rawjson.Value) (bool, *fault) {
		if v.Kind() != rawjson.String {
			return false, wrongType("a string", v)
		}
		return pattern.Match(rawjson.Unquote(v)), nil
	}
}

// set is the operand of in and not_in.
type set struct {
	kinds   []rawjson.Kind
	strings map[string]bool
	numbers []number // sorted
	flags   map[bool]bool
}

func compileIn(operand *jsonc.Node) test {
	s := &set{strings: map[string]bool{}, flags: map[bool]bool{}}
	for _, element := range operand.Elements() {
		s.add(element)
	}
	if len(s.kinds) == 0 {
		s.kinds = []rawjson.Kind{rawjson.String, rawjson.Number, rawjson.Bool}
	}
	slices.SortFunc(s.numbers, number.compare)
	return s.has
}

func (s *set) add(element *jsonc.Node) {
	switch element.Kind {
	case rawjson.String:
		s.strings[element.Text()] = true
	case rawjson.Number:
		s.numbers = append(s.numbers, numberOperand(element))
	case rawjson.Bool:
		s.flags[element.Flag()] = true
	default:
		element.MustBe("a string, a number, true or false")
	}
	if !slices.Contains(s.kinds, element.Kind) {
		s.kinds = append(s.kinds, element.Kind)
	}
}

func (s *set) has(v rawjson.Value) (bool, *fault) {
	switch kind := v.Kind(); {
	case !slices.Contains(s.kinds, kind):
		names := make([]string, len(s.kinds))
		for i, kind := range s.kinds {
			names[i] = kind.String()
		}
		return false, wrongType(strings.Join(names, " or "), v)
	case kind == rawjson.String:
		return s.strings[string(rawjson.Unquote(v))], nil
	case kind == rawjson.Bool:
		return s.flags[v.True()], nil
	}
	n, f := numberArgument(v)
	_, found := slices.BinarySearchFunc(s.numbers, n, number.compare)
	return found, f
}

func compileContains(operand *jsonc.Node) test {
	equals := compileEqual(operand)
	isText, part := operand.Kind == rawjson.String, []byte(operand.Literal.Text())
	return func(v rawjson.Value) (bool, *fault) {
		switch {
		case v.Kind() == rawjson.List:
			return hasElement(v, equals)
		case !isText:
			return false, wrongType("a list", v)
		case v.Kind() != rawjson.String:
			return false, wrongType("a string or a list", v)
		}
		return hasPart(rawjson.Unquote(v), part, equals)
	}
}

func hasElement(list rawjson.Value, equals test) (found bool, _ *fault) {
	for element := range list.Elements() {
		if element.Missing() {
			continue
		}
		same, f := equals(element)
		if f != nil {
			return false, inside(f)
		}
		found = found || same
	}
	return found, nil
}

// hasPart refuses a string that holds a JSON list if the answer for that list
// would differ or cannot be told, since a Python server may read either.
func hasPart(text, part []byte, equals test) (bool, *fault) {
	found := bytes.Contains(text, part)
	if !bytes.HasPrefix(bytes.TrimSpace(text), []byte("[")) {
		return found, nil
	}
	list, _ := rawjson.Parse(bytes.Clone(text), rawjson.DefaultDepth) // absent if it is only text
	inList := func(list rawjson.Value) bool {
		for element := range list.Elements() {
			if same, _ := equals(element); same { // an element of another type is not the part
				return true
			}
		}
		return false
	}
	composed, _ := compose(list) // its own escapes may hide a decomposed letter
	if list != nil && (inList(list) != found || inList(composed) && !found) || list == nil && isPythonJSON(text) {
		return false, &fault{complaint: "is a string that holds a JSON list, which a server may read as either; send a real list or plain text"}
	}
	return found, nil
}

// isPythonJSON reports whether Python reads text as JSON. Unlike rawjson.Parse, it
// takes NaN, Infinity, lone surrogates, repeated keys and deep nesting.
func isPythonJSON(text []byte) bool {
	for _, word := range []string{"NaN", "Infinity"} {
		text = bytes.ReplaceAll(text, []byte(word), []byte("0"))
	}
	return jsontext.Value(text).IsValid(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
}

const (
	// maxWhole is the last of the integers that a float64 tells from their neighbours.
	maxWhole = 1<<53 - 1

	// maxNumberLength bounds a number's spelling. Parsers disagree about much
	// longer ones, where a huge exponent can cancel a run of zeros.
	maxNumberLength = 512

	readableNumber = "a number within the range of a 64-bit float and of at most 512 characters"
)

// number is a JSON number as servers read it: exact if it is spelled as an
// integer, and the nearest float64 if it has a fraction or an exponent.
type number struct {
	float    float64
	spelling rawjson.Value
}

func readNumber(v rawjson.Value) (n number, ok bool) {
	if v.Kind() != rawjson.Number || len(v) > maxNumberLength {
		return number{}, false
	}
	float, err := strconv.ParseFloat(string(v), 64)
	return number{float, v}, err == nil
}

// compare needs more than floats only for a tie between large numbers, since
// rounding never reverses an order.
func (n number) compare(other number) int {
	if n.float != other.float || math.Abs(n.float) <= maxWhole {
		return cmp.Compare(n.float, other.float)
	}
	return n.integer().Cmp(other.integer())
}

// integer is the value of a number beyond maxWhole, where every float is whole.
func (n number) integer() *big.Int {
	if bytes.ContainsAny(n.spelling, ".eE") {
		whole, _ := big.NewFloat(n.float).Int(nil)
		return whole
	}
	whole, _ := new(big.Int).SetString(string(n.spelling), 10)
	return whole
}
