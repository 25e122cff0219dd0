// Command image-allowlist is the plugin that refuses container images that are not listed.
package main

import (
	"errors"
	"slices"
	"strings"

	"github.com/toolgate-mcp/toolgate/plugins/internal/setting"
	"github.com/toolgate-mcp/toolgate/sdk/guest"
)

func init() { guest.RegisterWithConfig(configure) }

func main() {}

type allowlist struct {
	arguments []string
	entries   []entry
	fallback  guest.Value // the image that the server uses when the call names none
}

func configure(config guest.Value) (guest.Rule, error) {
	if err := config.Only("arguments", "allow", "default"); err != nil {
		return nil, err
	}
	arguments, argumentsErr := setting.List(config, "arguments", setting.ArgumentName)
	entries, entriesErr := setting.List(config, "allow", parseEntry)
	fallback := config.Get("default")
	return allowlist{arguments, entries, fallback}.check, errors.Join(argumentsErr, entriesErr, checkDefault(fallback))
}

func checkDefault(value guest.Value) error {
	if value.Missing() {
		return nil
	}
	text, err := value.Text()
	if err != nil {
		return err
	}
	if _, err := parseReference(text); err != nil {
		return errors.New("config.default " + err.Error())
	}
	return nil
}

func (a allowlist) check(call guest.Call) guest.Verdict {
	for _, name := range a.arguments {
		if err := a.checkImage(name, call.Arguments.Get(name)); err != nil {
			return guest.Deny(err.Error() + ". " + a.advice())
		}
	}
	return guest.Allow()
}

func (a allowlist) checkImage(name string, value guest.Value) error {
	if value.Missing() && !a.fallback.Missing() {
		value = a.fallback
	}
	text, err := value.Text()
	if err != nil {
		return err
	}
	image, err := parseReference(text)
	if err != nil {
		// Not quoted, since a URL given in its place may hold a password.
		return errors.New("arguments." + name + " " + err.Error())
	}
	if !slices.ContainsFunc(a.entries, func(e entry) bool { return e.allows(image) }) {
		return errors.New("The image " + setting.Show(text) + " is not on the allowlist")
	}
	return nil
}

func (a allowlist) advice() string {
	const most = 10
	var texts []string
	for _, e := range a.entries[:min(most, len(a.entries))] {
		texts = append(texts, e.text)
	}
	return "Use an allowed image, such as: " + strings.Join(texts, ", ")
}
