// Command package-allowlist is the plugin that refuses to install packages that are not listed.
package main

import (
	"errors"
	"strconv"
	"strings"

	"github.com/toolgate-mcp/toolgate/sdk/guest"
)

func init() { guest.RegisterWithConfig(configure) }

func main() {}

// An argument is one that holds packages, with the allowlist of their ecosystem.
type argument struct {
	name string
	list *allowlist // nil if the call's handle chooses it
}

func (a argument) check(call *guest.Call, lists map[string]*allowlist) (err error) {
	list := a.list
	if list == nil {
		if list, err = listFor(call.Handle, lists); err != nil {
			return err
		}
	}
	return call.Arguments.Get(a.name).EachText(list.check)
}

func configure(config guest.Value) (guest.Rule, error) {
	if err := config.Only("arguments", "allow"); err != nil {
		return nil, err
	}
	lists, err := readAllowlists(config.Get("allow"))
	if err != nil {
		return nil, err
	}
	arguments, err := readArguments(config.Get("arguments"), lists)
	if err != nil {
		return nil, err
	}
	return func(call guest.Call) guest.Verdict {
		for _, a := range arguments {
			if err := a.check(&call, lists); err != nil {
				return guest.Deny(err.Error())
			}
		}
		return guest.Allow()
	}, nil
}

// readAllowlists returns a list for every ecosystem; one that the config leaves out allows nothing.
func readAllowlists(allow guest.Value) (map[string]*allowlist, error) {
	if err := allow.Only(ecosystemNames()...); err != nil {
		return nil, err
	}
	lists := map[string]*allowlist{}
	for _, e := range ecosystems {
		list := &allowlist{ecosystem: e, packages: map[string][]entry{}, verbatim: map[string]bool{}}
		if err := allow.Get(e.name).EachText(list.add); err != nil {
			return nil, err
		}
		lists[e.name] = list
	}
	return lists, nil
}

func readArguments(config guest.Value, lists map[string]*allowlist) ([]argument, error) {
	members, err := config.Members()
	if err != nil {
		return nil, err
	}
	var arguments []argument
	for name, value := range members {
		// A path would match no argument, and so let every package through.
		if name == "" || strings.ContainsAny(name, ".[]* ") {
			return nil, errors.New("config.arguments has " + show(name) + `, which is not an argument's name: write "packages", not "args.packages"`)
		}
		ecosystem, err := value.Text()
		if err != nil {
			return nil, err
		}
		if lists[ecosystem] == nil && ecosystem != fromHandle {
			return nil, errors.New("config.arguments." + name + " is the unknown ecosystem " + show(ecosystem) +
				" (known: " + strings.Join(ecosystemNames(), ", ") + ", or " + fromHandle + ")")
		}
		arguments = append(arguments, argument{name, lists[ecosystem]})
	}
	if len(arguments) == 0 {
		return nil, errors.New(`config.arguments is empty, so nothing would be checked: name the argument that holds packages, as in {"packages": "pip"}`)
	}
	return arguments, nil
}

// show quotes text for a message. Escapes reveal a letter that only looks like ASCII.
func show(text string) string {
	const most = 120
	if len(text) > most {
		return strconv.QuoteToASCII(text[:most]) + "..."
	}
	return strconv.QuoteToASCII(text)
}
