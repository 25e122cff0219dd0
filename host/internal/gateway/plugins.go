package gateway

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/plugin"
	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/plugins"
)

const maxWasmSize = 32 << 20

func (s *Snapshot) loadPlugin(ctx context.Context, use *policy.PluginUse) (*plugin.Plugin, error) {
	spec, err := s.spec(use.Name)
	if err != nil {
		return nil, err
	}
	spec.Config = use.Config
	return s.host.Load(ctx, spec)
}

// spec finds a plugin's module: in its [plugins.NAME] table, or else bundled.
func (s *Snapshot) spec(name string) (spec plugin.Spec, err error) {
	spec.Name = name
	if table := s.Config.Plugins[name]; table != nil {
		spec.SHA256, spec.Timeout, spec.Memory = table.SHA256, table.Timeout, table.Memory
		if table.Wasm != "" {
			if spec.Wasm, err = ReadWasm(table.Wasm); err != nil {
				err = fmt.Errorf("plugin %q: %w", name, err)
			}
			return spec, err
		}
	}
	if !slices.Contains(plugins.Names(), name) {
		return spec, fmt.Errorf("there is no plugin %q; name its file with wasm = \"…\" under [plugins.%s], or use a bundled one: %s",
			name, name, strings.Join(plugins.Names(), ", "))
	}
	spec.Wasm, err = plugins.Wasm(name)
	return spec, err
}

// ReadWasm reads a module from a file.
func ReadWasm(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w; build it or correct the path", diag.Short(path), diag.Cause(err))
	}
	defer file.Close()
	wasm, err := io.ReadAll(io.LimitReader(file, maxWasmSize+1))
	if len(wasm) > maxWasmSize {
		return nil, fmt.Errorf("%s is larger than %d MiB, the bound for a module", diag.Short(path), maxWasmSize>>20)
	}
	return wasm, err
}

// checkPluginTables reports on the plugins that no loaded policy uses, so that a
// broken one does not wait to be found until a grant's policy names it.
func (s *Snapshot) checkPluginTables(ctx context.Context) (problems diag.Problems) {
	for _, name := range slices.Sorted(maps.Keys(s.Config.Plugins)) {
		if _, used := s.tried.Load(name); used {
			continue
		}
		spec, err := s.spec(name)
		if err == nil {
			err = s.host.Vet(ctx, spec)
		}
		if err != nil {
			problems.Add(s.Config.Position("plugins", name, "wasm"), "%v", err)
		}
	}
	return problems
}
