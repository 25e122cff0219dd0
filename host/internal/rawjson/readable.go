package rawjson

import (
	"bytes"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
)

// Indenting multiplies the size of the text, so only small, shallow values get it.
const (
	maxIndentedDepth = 8
	maxIndentedSize  = 64 << 10
)

// Readable is all of v for a person. Escapes are undone, since
// "\u0072\u006d" would hide rm, and invisible characters are spelt out. Numbers keep their digits.
func (v Value) Readable() string {
	if v == nil {
		return ""
	}
	options := []jsontext.Options{jsontext.PreserveRawStrings(false)}
	if len(v) <= maxIndentedSize {
		if _, tooDeep := Parse(bytes.Clone(v), maxIndentedDepth); tooDeep == nil {
			options = append(options, jsontext.WithIndent("  "))
		}
	}
	text := jsontext.Value(bytes.Clone(v))
	_ = text.Format(options...) // a Value is valid
	lines := strings.Split(string(text), "\n")
	for i, line := range lines {
		lines[i] = diag.Visible(line)
	}
	return strings.Join(lines, "\n")
}
