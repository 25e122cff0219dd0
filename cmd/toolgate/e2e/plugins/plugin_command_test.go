package plugins_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
	"github.com/toolgate-mcp/toolgate/plugins"
)

// offlineFolder is a gateway's folder, outside the repository, in which no toolchain may use the network.
func offlineFolder(t *testing.T, s harness.Setup) *harness.Gateway {
	g := harness.Prepare(t, s)
	g.Env = []string{"GOPROXY=off", "GOTOOLCHAIN=local", "GOFLAGS=", "CARGO_NET_OFFLINE=true"}
	return g
}

// needRustTargetLibrary skips a test, except in CI, where Rust is installed without its Wasm target.
func needRustTargetLibrary(t *testing.T) {
	dir, err := exec.Command(harness.Need(t, "rustc"), "--print", "target-libdir", "--target", "wasm32-unknown-unknown").Output()
	if err == nil {
		_, err = os.Stat(strings.TrimSpace(string(dir)))
	}
	if err != nil && os.Getenv("CI") != "true" {
		t.Skipf("needs Rust's wasm32-unknown-unknown target: %v", err)
	}
	assert.Must(t, err)
}

func TestNewPluginRefusesACall(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		lang, tool, rule string
		outer            harness.Files // a workspace that knows nothing of the plugin
	}{
		{"go", "go", "main.go", harness.Files{"go.mod": "module outer\ngo 1.24\n", "go.work": "go 1.24\nuse .\n"}},
		{"rust", "cargo", "src/lib.rs", harness.Files{"Cargo.toml": "[workspace]\n"}},
	} {
		t.Run(c.lang, func(t *testing.T) {
			t.Parallel()
			tool := harness.Need(t, c.tool)
			if c.lang == "rust" {
				needRustTargetLibrary(t)
			}
			g := offlineFolder(t, harness.Setup{Files: c.outer, Policy: harness.DenyExcept(`"run": {"plugins": [{"use": "my-rule"}]}`)})
			const table = "[plugins.my-rule]\n   wasm = \"my-rule/plugin.wasm\"\n"
			g.Run("plugin", "new", "my-rule", "--lang", c.lang).Exits(0, table, `{ "use": "my-rule" }`)
			unitTests := g.Command(t.Context(), tool, "test")
			unitTests.Dir = g.Path("my-rule")
			if out, err := unitTests.CombinedOutput(); err != nil {
				t.Errorf("%s test: %v\n%s", c.tool, err, out)
			}
			g.Run("plugin", "test", "my-rule").Exits(0, "µs", "3 passed, 0 failed")

			var elsewhere struct{ SHA256 string }
			g.Run("plugin", "new", "another place/copy", "--lang", c.lang).Exits(0, "test 'another place/copy'")
			g.Run("plugin", "build", "another place/copy", "--json").Decode(&elsewhere)
			assert.Equal(t, "hash of a build elsewhere", elsewhere.SHA256, fmt.Sprintf("%x", sha256.Sum256([]byte(g.Read("my-rule/plugin.wasm")))))

			g.Write(harness.Files{"gateway.toml": g.Read("gateway.toml") + table + fmt.Sprintf("sha256 = %q\ntimeout = \"5s\"\n", elsewhere.SHA256)})
			g.Start()
			g.As("alice").Call("run", `{"name": "bob-1"}`).Denied("plugin_denied", "Start the session's name with alice-.")
			g.Forwarded(0)
			g.As("alice").Call("run", `{"name": "alice-1"}`).Allowed()

			rule := "my-rule/" + c.rule
			g.Write(harness.Files{rule: strings.Replace(g.Read(rule), "name with", "name by", 1)})
			g.Run("plugin", "test", "my-rule").Exits(1, `want it to contain "with alice-"`, "cases.jsonc:14:5", "2 passed, 1 failed")
			g.Write(harness.Files{rule: "broken"})
			assert.Lacks(t, g.Run("plugin", "test", "my-rule").Exits(1, c.rule, "build failed").Stdout, "passed")
		})
	}
}

func TestPluginNewOverwritesNothing(t *testing.T) {
	t.Parallel()
	g := offlineFolder(t, harness.Setup{Files: harness.Files{"mine/main.go": "precious"}})
	g.Run("plugin", "new", "mine").Exits(1, "mine/main.go already exists")
	left, err := os.ReadDir(g.Path("mine"))
	assert.Must(t, err)
	assert.Equal(t, "files in the folder", len(left), 1)
	assert.Equal(t, "main.go", g.Read("mine/main.go"), "precious")
	g.Run("plugin", "new", "other", "--lang", "zig").Exits(2, "go or rust")
}

func TestPluginBuildNamesWhatIsMissing(t *testing.T) {
	t.Parallel()
	g := offlineFolder(t, harness.Setup{})
	g.Run("plugin", "build").Exits(1, "no Go files and no Cargo.toml")
	g.Run("plugin", "test").Exits(1, "no cases.jsonc")
	g.Env = append(g.Env, "PATH="+g.Path("bin"))
	for lang, advice := range map[string]string{"go": "install Go", "rust": "install Rust"} {
		g.Run("plugin", "new", lang, "--lang", lang).Exits(0)
		g.Run("plugin", "build", lang).Exits(1, advice)
	}
	g.Write(harness.Files{"bin/cargo": "#!/bin/sh\nexit 101\n", "bin/rustc": "#!/bin/sh\necho " + g.Path("no-such-target") + "\n"})
	assert.Must(t, os.Chmod(g.Path("bin/cargo"), 0o700))
	assert.Must(t, os.Chmod(g.Path("bin/rustc"), 0o700))
	g.Run("plugin", "build", "rust").Exits(1, "cannot build Wasm", "rustup target add wasm32-unknown-unknown")
}

func TestPluginCommandsTakeAModuleWithoutSource(t *testing.T) {
	t.Parallel()
	wasm, err := plugins.Wasm("package-allowlist")
	assert.Must(t, err)
	g := offlineFolder(t, harness.Setup{Files: harness.Files{"plugin.wasm": string(wasm), "cases.jsonc": `{"version": "1",
		"config": {"arguments": {"packages": "pip"}, "allow": {"pip": ["numpy"]}},
		"cases": [{"tool": "install", "arguments": {"packages": ["numpy"]}, "expect": {"decision": "allow"}}]}`}})
	g.Run("plugin", "test").Exits(0, "Not rebuilt", "1 passed")
	g.Run("plugin", "inspect", "package-allowlist").Exits(0, fmt.Sprintf("%x", sha256.Sum256(wasm)), "toolgate_v1_check", "fd_write", "only with a config")
	g.Run("plugin", "inspect", "cases.jsonc", "--json").Exits(1, `"loads": false`, "not a core WebAssembly module")
}
