package schema

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

const (
	maxSchemaValues   = 5000
	maxArgumentValues = 100_000
	// Exact arithmetic writes a number out in full. Every float64 is within this.
	maxDigits = 400
)

// tokensOf spares the decoder its search for repeated names, which a Value does not have.
func tokensOf(v rawjson.Value) *jsontext.Decoder {
	return jsontext.NewDecoder(bytes.NewBuffer(v), jsontext.AllowDuplicateNames(true))
}

// count is the number of values in v. It fails if v must not be built.
func count(v rawjson.Value, name namer, maxValues int) (values int, _ error) {
	for tokens := tokensOf(v); tokens.PeekKind() != 0; {
		token, err := tokens.ReadToken()
		if err != nil {
			return 0, err
		}
		if token.Kind() == '0' && !tractable(token.String()) {
			return 0, fmt.Errorf("%s has more than %d digits, or an exponent beyond that", name(slices.Collect(tokens.StackPointer().Tokens())), maxDigits)
		}
		if endsValue(tokens) {
			values++
		}
		if values > maxValues {
			return 0, fmt.Errorf("%s holds more than %d values", name(nil), maxValues)
		}
	}
	return values, nil
}

// build gives a value the form that the validator takes, with exact numbers. It
// copies each string once, where encoding/json would first buffer the whole text.
func build(tokens *jsontext.Decoder) (any, error) {
	token, err := tokens.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '{':
		return buildObject(tokens)
	case '[':
		return buildList(tokens)
	case '"':
		return token.String(), nil
	case '0':
		return json.Number(token.String()), nil
	case 't', 'f':
		return token.Bool(), nil
	}
	return nil, nil //nolint:nilnil // null
}

func buildObject(tokens *jsontext.Decoder) (any, error) {
	object := map[string]any{}
	for {
		token, err := tokens.ReadToken()
		if err != nil || token.Kind() == '}' {
			return object, err
		}
		name := token.String()
		if object[name], err = build(tokens); err != nil {
			return nil, err
		}
	}
}

func buildList(tokens *jsontext.Decoder) (any, error) {
	list := []any{}
	for tokens.PeekKind() != ']' {
		element, err := build(tokens)
		if err != nil {
			return nil, err
		}
		list = append(list, element)
	}
	_, err := tokens.ReadToken()
	return list, err
}

// endsValue reports whether the last token completed a value, as a name or an opening bracket does not.
func endsValue(tokens *jsontext.Decoder) bool {
	container, read := tokens.StackIndex(tokens.StackDepth())
	return read > 0 && (container != '{' || read%2 == 0)
}

func tractable(number string) bool {
	digits, exponent, found := strings.Cut(strings.ToLower(number), "e")
	power, err := strconv.Atoi(exponent)
	return len(digits) <= maxDigits && (!found || err == nil && -maxDigits <= power && power <= maxDigits)
}

// namer words a path into the value that is being checked.
type namer func(path []string) string

func inSchema(path []string) string { return field("inputSchema", path) }

// field writes a path as policies do.
func field(root string, path []string) string {
	names := []string{root}
	for _, name := range path {
		names = append(names, diag.Clip(name, 64))
	}
	return diag.Visible(diag.Clip(strings.Join(names, "."), 300))
}

// bulk is the steps that it takes to compare or hash a decoded value.
func bulk(value any) int64 {
	steps := int64(1)
	switch value := value.(type) {
	case map[string]any:
		for name, member := range value {
			steps += bulk(name) + bulk(member)
		}
	case []any:
		for _, element := range value {
			steps += bulk(element)
		}
	case string:
		steps += int64(len(value) / bytesPerStep)
	case json.Number:
		steps += int64(len(value) / 32)
	}
	return steps
}
