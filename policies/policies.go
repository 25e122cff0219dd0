// Package policies holds the presets, which a configuration names as builtin:NAME.
package policies

import "embed"

//go:embed docker-interpreter.json modal-sandbox.json multilang-sandbox.json
var presets embed.FS

// Names lists the presets in alphabetical order.
func Names() []string {
	return []string{"docker-interpreter", "modal-sandbox", "multilang-sandbox"}
}

// Text returns a preset with its comments, and whether it exists.
func Text(name string) (text []byte, ok bool) {
	text, err := presets.ReadFile(name + ".json")
	return text, err == nil
}
