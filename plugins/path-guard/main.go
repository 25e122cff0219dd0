// Command path-guard is the plugin that keeps the paths in a call under given roots.
package main

import (
	"errors"
	"strings"

	"github.com/toolgate-mcp/toolgate/plugins/internal/setting"
	"github.com/toolgate-mcp/toolgate/sdk/guest"
)

func init() { guest.RegisterWithConfig(configure) }

func main() {}

type guard struct {
	arguments []string
	roots     []string
	base      string // where relative paths start; empty refuses them
}

func configure(config guest.Value) (guest.Rule, error) {
	if err := config.Only("arguments", "roots", "base"); err != nil {
		return nil, err
	}
	arguments, argumentsErr := setting.List(config, "arguments", setting.ArgumentName)
	roots, rootsErr := setting.List(config, "roots", parseFolder)
	base, baseErr := readBase(config.Get("base"))
	return guard{arguments, roots, base}.check, errors.Join(argumentsErr, rootsErr, baseErr)
}

func readBase(value guest.Value) (string, error) {
	if value.Missing() {
		return "", nil
	}
	text, err := value.Text()
	if err != nil {
		return "", err
	}
	base, err := parseFolder(text)
	if err != nil {
		return "", errors.New("config.base " + err.Error())
	}
	return base, nil
}

func parseFolder(text string) (string, error) {
	if strings.Contains(text, "*") {
		return "", errors.New("has a wildcard: name the folder itself")
	}
	return normalise(text, "")
}

func (g guard) check(call guest.Call) guest.Verdict {
	for _, name := range g.arguments {
		if err := g.checkArgument(name, call.Arguments.Get(name)); err != nil {
			return guest.Deny(err.Error())
		}
	}
	return guest.Allow()
}

func (g guard) checkArgument(name string, value guest.Value) error {
	if value.Missing() {
		return nil
	}
	if value.Kind() != guest.KindList {
		return g.checkPath(name, value)
	}
	elements, err := value.Elements()
	if err != nil {
		return err
	}
	for element := range elements {
		if err := g.checkPath(name, element); err != nil {
			return err
		}
	}
	return nil
}

func (g guard) checkPath(name string, value guest.Value) error {
	text, err := value.Text()
	if err != nil {
		return err
	}
	clean, err := normalise(text, g.base)
	problem := "is outside the allowed folders"
	if err != nil {
		problem = err.Error()
	} else if underAny(clean, g.roots) {
		return nil
	}
	// The path is not quoted, since a URL given in its place may hold a password.
	return errors.New("A path in " + name + " " + problem + ". Use a path under " + strings.Join(g.roots, " or ") + ".")
}
