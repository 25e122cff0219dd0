package schema

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
)

// explain words one cause of a failure, the same one each time. The validator's
// own messages are never used, since they quote values.
func explain(name namer, failure *jsonschema.ValidationError) string {
	cause := firstCause(failure)
	member, complaint := complain(cause.ErrorKind)
	return name(slices.Concat(cause.InstanceLocation, member)) + " " + diag.Visible(diag.Clip(complaint, 300))
}

func firstCause(failure *jsonschema.ValidationError) *jsonschema.ValidationError {
	if len(failure.Causes) == 0 {
		return failure
	}
	causes := make([]*jsonschema.ValidationError, len(failure.Causes))
	for i, cause := range failure.Causes {
		causes[i] = firstCause(cause)
	}
	switch failure.ErrorKind.(type) {
	case *kind.AnyOf, *kind.OneOf:
		return closestAlternative(failure, causes)
	case *kind.PropertyNames, *kind.Contains, *kind.MinContains:
		return failure
	}
	return slices.MinFunc(causes, func(a, b *jsonschema.ValidationError) int {
		return cmp.Or(slices.Compare(a.InstanceLocation, b.InstanceLocation), cmp.Compare(a.SchemaURL, b.SchemaURL))
	})
}

// closestAlternative is the cause in the only alternative of the right type, if there is one.
func closestAlternative(failure *jsonschema.ValidationError, causes []*jsonschema.ValidationError) *jsonschema.ValidationError {
	var rightType []*jsonschema.ValidationError
	types := new(kind.Type)
	for _, cause := range causes {
		if wrong, ok := cause.ErrorKind.(*kind.Type); ok && len(cause.InstanceLocation) == len(failure.InstanceLocation) {
			types.Got, types.Want = wrong.Got, append(types.Want, wrong.Want...)
		} else {
			rightType = append(rightType, cause)
		}
	}
	switch len(rightType) {
	case 0:
		return &jsonschema.ValidationError{InstanceLocation: failure.InstanceLocation, ErrorKind: types}
	case 1:
		return rightType[0]
	}
	return failure
}

// complain says what is wrong, and with which member if it is not the value itself.
func complain(problem jsonschema.ErrorKind) (member []string, complaint string) {
	switch k := problem.(type) {
	case *kind.Required:
		return k.Missing[:1], "is required"
	case *kind.DependentRequired:
		return k.Missing[:1], "is required with " + k.Prop
	case *kind.Dependency:
		return k.Missing[:1], "is required with " + k.Prop
	case *kind.AdditionalProperties:
		return []string{slices.Min(k.Properties)}, "is not a field that the tool takes"
	case *kind.PropertyNames:
		return nil, "has a field whose name the schema does not allow"
	}
	return nil, complainOfValue(problem)
}

func complainOfValue(problem jsonschema.ErrorKind) string {
	switch k := problem.(type) {
	case *kind.Type:
		return fmt.Sprintf("must be %s, but it is %s", typeNames(k.Want...), typeNames(k.Got))
	case *kind.Enum:
		return "must be one of " + literal(k.Want)
	case *kind.Const:
		return "must be " + literal(k.Want)
	case *kind.Minimum:
		return "must be at least " + decimal(k.Want)
	case *kind.Maximum:
		return "must be at most " + decimal(k.Want)
	case *kind.ExclusiveMinimum:
		return "must be more than " + decimal(k.Want)
	case *kind.ExclusiveMaximum:
		return "must be less than " + decimal(k.Want)
	case *kind.MultipleOf:
		return "must be a multiple of " + decimal(k.Want)
	case *kind.MinLength:
		return fmt.Sprint("must have a length of at least ", k.Want)
	case *kind.MaxLength:
		return fmt.Sprint("must have a length of at most ", k.Want)
	case *kind.MinItems:
		return fmt.Sprint("must have a length of at least ", k.Want)
	case *kind.MaxItems:
		return fmt.Sprint("must have a length of at most ", k.Want)
	case *kind.Pattern:
		return "must match " + k.Want
	case *kind.Format: // only in a schema that is itself wrong, so the text is not an argument
		return fmt.Sprintf("is not a usable %s: %v", k.Want, k.Err)
	case *kind.UniqueItems:
		return "must not repeat an element"
	case *kind.AnyOf:
		return "must fit one of the schema's alternatives"
	case *kind.OneOf:
		return "must fit exactly one of the schema's alternatives"
	case *kind.FalseSchema, *kind.Not:
		return "is not allowed by the schema"
	}
	return fmt.Sprintf("does not meet the schema's %q", strings.Join(problem.KeywordPath(), "/"))
}

func typeNames(types ...string) string {
	spoken := map[string]string{
		"null": "null", "boolean": "a boolean", "number": "a number", "integer": "a whole number",
		"string": "a string", "array": "a list", "object": "an object",
	}
	var names []string
	for _, name := range types {
		if !slices.Contains(names, spoken[name]) {
			names = append(names, spoken[name])
		}
	}
	return strings.Join(names, " or ")
}

func decimal(number *big.Rat) string {
	places, _ := number.FloatPrec()
	return number.FloatString(places)
}

// literal uses the package that decoded the value, which knows its type for numbers.
func literal(value any) string {
	text, _ := json.Marshal(value) // it came from JSON
	return string(text)
}
