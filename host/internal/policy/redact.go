package policy

import (
	"bytes"
	"strconv"

	"github.com/toolgate-mcp/toolgate/host/internal/diag/credential"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

const (
	redactedText  = "[redacted]"
	redactedValue = `"` + redactedText + `"`
)

// Redact is arguments with "[redacted]" for the values at the "redact" paths,
// whatever the case of their names. It does not change arguments.
func (p *Policy) Redact(arguments rawjson.Value) rawjson.Value {
	for _, secret := range p.redacted {
		if mayHave(arguments, secret.steps[0].name) {
			arguments = appendRedacted(nil, arguments, secret.steps)
		}
	}
	return arguments
}

// mayHave spares the many calls without a secret a copy.
func mayHave(arguments rawjson.Value, name string) bool {
	for sent := range arguments.RawMembers() {
		if text := rawjson.Unquote(sent); bytes.EqualFold(text, []byte(name)) || hasOtherForms(name) && sameName(string(text), name) {
			return true
		}
	}
	return arguments.Kind() != rawjson.Object
}

// RedactPath is a path of names and indexes into arguments, with "[redacted]" for
// the part that lies inside a value which Redact takes out, and for a credential in a name.
func (p *Policy) RedactPath(arguments rawjson.Value, path []string) []string {
	v, shown := p.Redact(arguments), make([]string, 0, len(path))
	for _, name := range path {
		if string(v) == redactedValue {
			return append(shown, redactedText)
		}
		shown = append(shown, credential.Mask(name))
		if index, err := strconv.Atoi(name); err == nil && v.Kind() == rawjson.List {
			v = elementAt(v, index)
		} else {
			v = v.Get(name)
		}
	}
	return shown
}

// appendRedacted takes out whole a value that the path cannot step into, since
// it may hold the secret in another shape, such as JSON in a string.
func appendRedacted(out, v rawjson.Value, steps []step) rawjson.Value {
	switch {
	case v.Missing():
		return append(out, v...)
	case len(steps) == 0 || v.Kind() != steps[0].enters():
		return append(out, redactedValue...)
	case v.Kind() == rawjson.Object:
		return appendRedactedObject(out, v, steps)
	}
	return appendRedactedList(out, v, steps)
}

func appendRedactedObject(out, object rawjson.Value, steps []step) rawjson.Value {
	out, separator := append(out, '{'), ""
	for name, value := range object.Members() {
		out, separator = append(rawjson.AppendQuote(append(out, separator...), name), ':'), ","
		if sameName(name, steps[0].name) {
			out = appendRedacted(out, value, steps[1:])
		} else {
			out = append(out, value...)
		}
	}
	return append(out, '}')
}

func appendRedactedList(out, list rawjson.Value, steps []step) rawjson.Value {
	out, index := append(out, '['), 0
	for element := range list.Elements() {
		if index > 0 {
			out = append(out, ',')
		}
		if steps[0].index == anyIndex || steps[0].index == index {
			out = appendRedacted(out, element, steps[1:])
		} else {
			out = append(out, element...)
		}
		index++
	}
	return append(out, ']')
}
