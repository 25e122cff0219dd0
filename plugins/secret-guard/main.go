// Command secret-guard is the plugin that refuses credentials in arguments and redacts them in results.
package main

import (
	"slices"
	"strings"

	"github.com/toolgate-mcp/toolgate/plugins/internal/setting"
	"github.com/toolgate-mcp/toolgate/sdk/guest"
	"github.com/toolgate-mcp/toolgate/sdk/guest/result"
)

func init() {
	guest.RegisterWithConfig(configure)
	result.Register(redactResult)
}

func main() {}

const marker = "[REDACTED]"

type guard struct {
	except []string // arguments that may hold credentials
}

func configure(config guest.Value) (guest.Rule, error) {
	if err := config.Only("except"); err != nil {
		return nil, err
	}
	if config.Get("except").Missing() {
		return guard{}.check, nil
	}
	except, err := setting.List(config, "except", setting.ArgumentName)
	return guard{except}.check, err
}

func (g guard) check(call guest.Call) guest.Verdict {
	if call.Arguments.Missing() {
		return guest.Allow()
	}
	members, err := call.Arguments.Members()
	if err != nil {
		return guest.Deny(err.Error())
	}
	for name, value := range members {
		// The name comes first, because a denial for the value quotes it.
		if found := findInText(name, maxEscaping); len(found) > 0 {
			return refuse("An argument's name", found[0])
		}
		if slices.Contains(g.except, name) {
			continue
		}
		if slices.ContainsFunc(g.except, func(except string) bool { return strings.EqualFold(except, name) }) {
			return guest.Deny("The argument " + setting.Show(name) + " differs only by case from one that the policy names.")
		}
		json, _ := value.JSON() // a member carries no error
		for secret := range findInJSON(json) {
			return refuse("The argument "+setting.Show(name), secret)
		}
	}
	return guest.Allow()
}

func refuse(place string, secret span) guest.Verdict {
	return guest.Deny(place + " holds what looks like " + secret.kind + ". Send the call without credentials.")
}

// redactResult edits the JSON text in place, so that every other byte stays as the upstream wrote it.
func redactResult(call guest.Call) guest.Verdict {
	json, err := call.Result.JSON()
	if err != nil {
		return guest.Deny(err.Error())
	}
	var redacted strings.Builder
	done := 0
	for secret := range findInJSON(json) {
		if done == 0 {
			redacted.Grow(len(json))
		}
		redacted.WriteString(json[done:secret.start])
		redacted.WriteString(marker)
		done = secret.end
	}
	if done == 0 {
		return guest.Allow()
	}
	redacted.WriteString(json[done:])
	replacement := guest.Parse(redacted.String())
	if replacement.Kind() != guest.KindObject { // its error would quote the result
		return guest.Deny("The result holds a credential that could not be redacted.")
	}
	return guest.Replace(replacement)
}
