package schema

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

const (
	maxSchemaValues   = 5000
	maxArgumentValues = 100_000
	// Exact arithmetic writes a number out in full. Every float64 is within this.
	maxDigits = 400
)

// decode gives v the form that the validator takes, with exact numbers.
func decode(v wire.Value, name namer, maxValues int) (any, error) {
	tokens := jsontext.NewDecoder(bytes.NewBuffer(v))
	for values := 0; tokens.PeekKind() != 0; {
		token, err := tokens.ReadToken()
		if err != nil {
			return nil, err
		}
		if token.Kind() == '0' && !tractable(token.String()) {
			return nil, fmt.Errorf("%s has more than %d digits, or an exponent beyond that", name(slices.Collect(tokens.StackPointer().Tokens())), maxDigits)
		}
		if endsValue(tokens) {
			values++
		}
		if values > maxValues {
			return nil, fmt.Errorf("%s holds more than %d values", name(nil), maxValues)
		}
	}
	return jsonschema.UnmarshalJSON(bytes.NewReader(v))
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
