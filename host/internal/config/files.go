package config

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// environmentFile is where the packaged service gets its environment.
const environmentFile = "/etc/toolgate/environment"

// SecretFiles is the data folder, the configuration itself, and each token file and private key that it names.
func (c *Config) SecretFiles() []string {
	files := []string{c.DataDir, c.TLS.KeyFile}
	if c.Path != "" {
		files = append(files, filepath.Join(c.Dir, filepath.Base(c.Path)))
	}
	if _, err := os.Lstat(environmentFile); err == nil {
		files = append(files, environmentFile)
	}
	if c.Admin != nil {
		files = append(files, c.Admin.TokenFile, c.Admin.ReadOnlyTokenFile)
	}
	for _, g := range c.Grants {
		files = append(files, g.TokenFile)
	}
	return OnlyFiles(files)
}

// PublicFiles is every other file that the configuration has the gateway load.
func (c *Config) PublicFiles() []string {
	files := append(c.Policies(""), c.TLS.CertFile, c.TLS.ACME.DirectoryRootFile)
	if c.Store != nil {
		files = append(files, c.Store.CAFile)
	}
	for _, u := range c.Upstreams {
		files = append(files, u.Pins)
	}
	for _, p := range c.Plugins {
		files = append(files, p.Wasm)
	}
	for _, p := range c.Identity {
		files = append(files, p.JWKSFile)
		for _, rule := range p.Rules {
			files = append(files, rule.Policy)
		}
	}
	return OnlyFiles(files)
}

// OnlyFiles is a sorted list without repeats, empty names and presets.
func OnlyFiles(names []string) []string {
	files := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == "" || strings.HasPrefix(name, PresetPrefix) })
	slices.Sort(files)
	return slices.Compact(files)
}

// Policies is the sources of an upstream's and its declared grants' policies or, for "", of all.
func (c *Config) Policies(upstream string) []string {
	sources := map[string]bool{}
	for _, u := range c.Upstreams {
		if upstream == "" || u.Name == upstream {
			sources[u.Policy] = true
		}
	}
	for _, grant := range c.Grants {
		if upstream == "" || grant.Upstream == upstream {
			sources[grant.Policy] = true
		}
	}
	delete(sources, "")
	return slices.Sorted(maps.Keys(sources))
}
