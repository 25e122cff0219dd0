// The Go guest for ../vectors.json.
package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/toolgate-mcp/toolgate/sdk/guest"
	"github.com/toolgate-mcp/toolgate/sdk/guest/result"
)

func init() {
	guest.RegisterWithConfig(configure)
	result.Register(checkResult)
}

func main() {}

func configure(config guest.Value) (guest.Rule, error) {
	maxCPUs, err := int64(4), config.Only("max_cpus")
	if given := config.Get("max_cpus"); err == nil && !given.Missing() {
		maxCPUs, err = given.Int()
	}
	return func(call guest.Call) guest.Verdict {
		verdict, err := check(maxCPUs, call)
		if err != nil {
			return guest.Deny(err.Error())
		}
		return verdict
	}, err
}

func check(maxCPUs int64, call guest.Call) (guest.Verdict, error) {
	switch call.Tool {
	case "read":
		return guest.Allow(), nil
	case "deploy":
		return guest.Ask("Deploying needs approval."), nil
	case "reset":
		return guest.Replace(guest.Parse(`{"dry_run": true}`)), nil
	case "run":
		cpus, err := call.Arguments.Get("cpus").Int()
		return denyIf(cpus > maxCPUs, fmt.Sprintf("Use at most %d CPUs.", maxCPUs)), err
	case "scale":
		by, err := call.Arguments.Get("by").Float()
		return denyIf(by > 1, "Scale by at most 1."), err
	case "say":
		text, err := call.Arguments.Get("text").Text()
		return guest.Replace(call.Arguments.With("text", guest.Text(text))), err
	case "install":
		return reversePackages(call.Arguments)
	case "describe":
		team, err := call.Grant.Labels.Get("team").Text()
		return guest.Deny(fmt.Sprintf("%s %s %s %d", call.Upstream, call.Grant.Name, team, call.Time.Unix())), err
	case "exec":
		if call.Handle == nil {
			return guest.Allow(), nil
		}
		language, err := call.Handle.Attributes.Get("language").Text()
		return guest.Deny(call.Handle.ID + " runs " + language), err
	case "log":
		fmt.Println("a line from the guest")
		return guest.Allow(), nil
	case "panic":
		panic("the rule gave up")
	}
	return guest.Deny("This tool is closed."), nil
}

func reversePackages(arguments guest.Value) (guest.Verdict, error) {
	if err := arguments.Only("packages"); err != nil {
		return guest.Verdict{}, err
	}
	packages, err := arguments.Get("packages").Elements()
	if err != nil {
		return guest.Verdict{}, err
	}
	var names []guest.Value
	for element := range packages {
		name, wrong := element.Text()
		names, err = append(names, guest.Text(name)), errors.Join(err, wrong)
	}
	slices.Reverse(names)
	return guest.Replace(arguments.With("packages", guest.List(names...))), err
}

func checkResult(call guest.Call) guest.Verdict {
	if call.Tool == "reset" {
		return guest.Replace(guest.Parse(`{"content": []}`))
	}
	if !call.Result.Get("_meta").Missing() {
		return guest.Replace(call.Result.With("_meta", guest.Value{}))
	}
	flag := call.Result.Get("isError")
	if flag.Missing() {
		return guest.Allow()
	}
	failed, err := flag.Bool()
	if err != nil {
		return guest.Deny(err.Error())
	}
	return denyIf(failed, "The tool failed.")
}

func denyIf(refused bool, reason string) guest.Verdict {
	if refused {
		return guest.Deny(reason)
	}
	return guest.Allow()
}
