// Package guest is the Go SDK for toolgate plugins, ABI version 1.
//
// A plugin is a main package that registers a [Rule] from init, since main never runs:
//
//	func init() { guest.Register(check) }
//	func main() {}
//
// Build it with
//
//	GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared -o plugin.wasm
//
// A rule is an ordinary function, so a native test calls it with a [Call] literal.
// To judge results as well, see the result package.
package guest

import (
	"errors"

	"github.com/toolgate-mcp/toolgate/sdk/guest/internal/abi"
)

// A Rule judges one call. The gateway restores the plugin's memory after each,
// so nothing that a rule stores reaches the next call.
type Rule func(Call) Verdict

// Register makes rule the plugin's rule. A policy that gives the plugin a config fails to load.
func Register(rule Rule) {
	RegisterWithConfig(func(config Value) (Rule, error) {
		if err := config.Only(); err != nil {
			return nil, errors.New("this plugin takes no config: " + err.Error())
		}
		return rule, nil
	})
}

// RegisterWithConfig registers a function that builds the plugin's rule from the policy's config
// ({} if there is none). It runs once, at load, and its error fails the load.
// It should start with [Value.Only], so that a misspelt key is not ignored.
func RegisterWithConfig(configure func(config Value) (Rule, error)) {
	if abi.Configure != nil {
		panic("guest: a plugin registers one rule, and this is its second")
	}
	abi.Configure = func(config string) error {
		rule, err := configure(Parse(config).named("config"))
		if err != nil {
			return err
		}
		if rule == nil {
			return errors.New("the plugin's rule is nil")
		}
		handle := new(Handle) // now, since a call that allocates nothing leaves far less memory to restore
		abi.Check = func(input string) string { return rule.judge(input, handle) }
		return nil
	}
}

// Judge runs the rule as the gateway does: from the ABI's JSON input to its JSON verdict.
func (r Rule) Judge(input string) string { return r.judge(input, new(Handle)) }

func (r Rule) judge(input string, handle *Handle) string {
	*handle = Handle{}
	reader := callReader{input: input, handle: handle}
	if err := reader.read(); err != nil {
		return Deny(err.Error()).encode("")
	}
	if reader.call.Result.raw != "" {
		return r(reader.call).encode("result")
	}
	return r(reader.call).encode("arguments")
}
