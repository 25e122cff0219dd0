package schema

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

const (
	maxSteps       = 500_000
	bytesPerStep   = 256
	matchesPerStep = 256 // bytes of text times instructions of a pattern
)

var errTooCostly = errors.New("args would take too much work to check against the tool's schema")

// survey goes wherever the validator might, which cannot be interrupted, and counts
// the steps. On the way it finds names that differ from a declared one only by case.
type survey struct {
	*compiled
	name  namer
	path  []string
	steps int64
}

func (v *survey) spend(steps int64) error {
	if v.steps += steps; v.steps > maxSteps {
		return errTooCostly
	}
	return nil
}

// visit charges for depth too: the validator copies its path and searches its stack.
func (v *survey) visit(s *jsonschema.Schema, value any, depth int64) error {
	err := v.spend(v.parts[s].steps + depth/8)
	if err != nil {
		return err
	}
	switch value := value.(type) {
	case map[string]any:
		err = v.visitObject(s, value, depth+1)
	case []any:
		err = v.visitList(s, value, depth+1)
	case string:
		err = v.spend(bulk(value) - 1 + matching(s.Pattern, value))
	default:
		err = v.spend((bulk(value) - 1) * v.parts[s].steps)
	}
	if err != nil {
		return err
	}
	return v.visitAll(v.parts[s].inPlace, value, depth+1)
}

func (v *survey) visitAll(all []*jsonschema.Schema, value any, depth int64) error {
	for _, s := range all {
		if err := v.visit(s, value, depth); err != nil {
			return err
		}
	}
	return nil
}

func (v *survey) visitChild(all []*jsonschema.Schema, name string, value any, depth int64) error {
	v.path = append(v.path, name)
	defer func() { v.path = v.path[:len(v.path)-1] }()
	return v.visitAll(all, value, depth)
}

func (v *survey) visitObject(s *jsonschema.Schema, object map[string]any, depth int64) error {
	for _, name := range slices.Sorted(maps.Keys(object)) {
		if meant, alike := v.parts[s].declared[rawjson.Fold(name)]; alike && s.Properties[name] == nil {
			return fmt.Errorf("%s differs only by case from %s", v.name(append(v.path, name)), v.name(append(v.path, meant)))
		}
		applying, err := v.forMember(s, name)
		if err == nil {
			err = v.visitAll(schemas(s.PropertyNames), name, depth)
		}
		if err == nil {
			err = v.visitChild(applying, name, object[name], depth)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// forMember is the subschemas that may apply to the member with that name.
func (v *survey) forMember(s *jsonschema.Schema, name string) ([]*jsonschema.Schema, error) {
	applying := schemas(s.Properties[name])
	for expression, sub := range s.PatternProperties {
		if err := v.spend(1 + matching(expression, name)); err != nil {
			return nil, err
		}
		if expression.MatchString(name) {
			applying = append(applying, sub)
		}
	}
	if len(applying) == 0 {
		applying = schemas(s.AdditionalProperties, s.UnevaluatedProperties)
	}
	return applying, v.spend(1 + int64(len(name)/32))
}

func (v *survey) visitList(s *jsonschema.Schema, list []any, depth int64) error {
	steps := int64(len(list))
	if s.UniqueItems {
		steps += comparing(list)
	}
	if err := v.spend(steps); err != nil {
		return err
	}
	byPosition, _ := s.Items.([]*jsonschema.Schema)
	byPosition = slices.Concat(byPosition, s.PrefixItems)
	each, _ := s.Items.(*jsonschema.Schema)
	rest := schemas(each, s.Items2020, s.AdditionalItems, s.UnevaluatedItems, s.Contains)
	for i, element := range list {
		applying := rest
		if i < len(byPosition) {
			applying = schemas(byPosition[i], s.Contains)
		}
		if err := v.visitChild(applying, strconv.Itoa(i), element, depth); err != nil {
			return err
		}
	}
	return nil
}

// comparing is the steps to find a repeated element. Lists and objects can be
// made to share a hash, and are then compared in pairs.
func comparing(list []any) int64 {
	rounds := int64(1)
	for _, element := range list {
		switch element.(type) {
		case []any, map[string]any:
			rounds++
		}
	}
	return bulk(list) * rounds
}

func matching(expression jsonschema.Regexp, text string) int64 {
	if expression == nil {
		return 0
	}
	size := int64(len(expression.String())) // stands for a pattern of a built-in meta-schema
	if own, ok := expression.(*pattern); ok {
		size = own.size
	}
	return size * int64(len(text)) / matchesPerStep
}
