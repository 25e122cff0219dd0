package main

import (
	"bytes"
	"fmt"
	"os"
	"slices"

	"github.com/toolgate-mcp/toolgate/plugins"
)

// check compares a fresh build of each plugin with the uncompressed module that the gateway would load.
func check(names []string, version []byte) error {
	recorded, err := os.ReadFile(versionFile)
	if err != nil {
		return err
	}
	if want, got := bytes.TrimSpace(recorded), bytes.TrimSpace(version); !bytes.Equal(want, got) {
		return fmt.Errorf("the modules were built with %s, and this is %s: set GOTOOLCHAIN=%[1]s", want, got)
	}
	if !slices.Equal(names, plugins.Names()) {
		return fmt.Errorf("the sources are %q, but the modules in wasm/ are %q", names, plugins.Names())
	}
	for _, name := range names {
		if err := compare(name); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func compare(name string) error {
	committed, err := plugins.Wasm(name)
	if err != nil {
		return err
	}
	fresh, err := build(name)
	if err != nil {
		return err
	}
	if !bytes.Equal(committed, fresh) {
		return fmt.Errorf("wasm/%s.wasm.gz differs from its source: run go generate ./plugins", name)
	}
	return nil
}
