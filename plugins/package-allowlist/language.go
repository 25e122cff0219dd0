package main

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/toolgate-mcp/toolgate/sdk/guest"
)

// fromHandle stands in the config where an ecosystem would, and leaves the choice to the call's handle.
const fromHandle = "handle"

var languages = map[string]string{"python": "pip", "javascript": "npm", "typescript": "npm", "rust": "cargo", "bash": "apk"}

// listFor returns the allowlist for the language of a handle, which may also be an ecosystem's own name.
func listFor(handle *guest.Handle, lists map[string]*allowlist) (*allowlist, error) {
	const unchecked = "packages cannot be checked, because "
	if handle == nil {
		return nil, errors.New(unchecked + "the call names no handle, whose language would choose the allowlist")
	}
	language, err := handle.Attributes.Get("language").Text()
	if err != nil {
		return nil, errors.New(unchecked + "the handle has no language: " + err.Error())
	}
	if list := lists[cmp.Or(languages[language], language)]; list != nil {
		return list, nil
	}
	known := append(slices.Sorted(maps.Keys(languages)), ecosystemNames()...)
	return nil, errors.New(unchecked + "the handle has the unknown language " + show(language) + " (known: " + strings.Join(known, ", ") + ")")
}
