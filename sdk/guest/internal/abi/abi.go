// Package abi joins the Wasm exports to the rules that packages guest and result register.
// Its state is global because exports are: a module is one plugin.
package abi

var (
	// Configure builds the plugin's rule from its config, and sets Check.
	Configure func(config string) error

	// Check and CheckResult turn a JSON input into a JSON verdict.
	Check, CheckResult func(input string) string

	// ExportsCheckResult is set if the module has that export, and so needs CheckResult.
	ExportsCheckResult bool
)
