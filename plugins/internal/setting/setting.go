// Package setting reads the kinds of config that several bundled plugins have.
package setting

import (
	"errors"
	"strconv"
	"strings"

	"github.com/toolgate-mcp/toolgate/sdk/guest"
)

// List reads config.KEY, a list of at least one string, through parse.
// An error from parse continues the sentence `config.KEY has "entry", which`.
func List[T any](config guest.Value, key string, parse func(string) (T, error)) ([]T, error) {
	elements, err := config.Get(key).Elements()
	if err != nil {
		return nil, err
	}
	var list []T
	for element := range elements {
		text, err := element.Text()
		if err != nil {
			return nil, err
		}
		entry, err := parse(text)
		if err != nil {
			return nil, errors.New("config." + key + " has " + Show(text) + ", which " + err.Error())
		}
		list = append(list, entry)
	}
	if len(list) == 0 {
		return nil, errors.New("config." + key + " is empty: it needs at least one entry")
	}
	return list, nil
}

// ArgumentName refuses a path such as args.image, which would match no argument.
func ArgumentName(name string) (string, error) {
	if name == "" || strings.ContainsAny(name, ".[]* ") {
		return "", errors.New(`is not the name of a top-level argument: write "name", not "args.name"`)
	}
	return name, nil
}

// Show quotes text for a message. Escapes reveal a letter that only looks like ASCII.
func Show(text string) string {
	const most = 120
	if len(text) > most {
		return strconv.QuoteToASCII(text[:most]) + "..."
	}
	return strconv.QuoteToASCII(text)
}
