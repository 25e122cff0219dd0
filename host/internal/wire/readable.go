package wire

import (
	"bytes"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
)

// maxIndentedDepth keeps nesting from multiplying the size of the text.
const maxIndentedDepth = 8

// Readable is all of v for a person. Escapes are undone, since
// "\u0072\u006d" would hide rm, and invisible characters are spelt out. Numbers keep their digits.
func (v Value) Readable() string {
	if v == nil {
		return ""
	}
	_, tooDeep := Parse(bytes.Clone(v), maxIndentedDepth)
	options := []jsontext.Options{jsontext.PreserveRawStrings(false)}
	if tooDeep == nil {
		options = append(options, jsontext.WithIndent("  "))
	}
	text := jsontext.Value(bytes.Clone(v))
	_ = text.Format(options...) // a Value is valid
	lines := strings.Split(string(text), "\n")
	for i, line := range lines {
		lines[i] = diag.Visible(line)
	}
	return strings.Join(lines, "\n")
}
