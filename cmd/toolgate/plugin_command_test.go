package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/plugins"
)

// offlineFolder is a gateway's folder, outside the repository, in which no toolchain may use the network.
func offlineFolder(t *testing.T, s setup) *gateway {
	g := prepare(t, s)
	g.env = []string{"GOPROXY=off", "GOTOOLCHAIN=local", "GOFLAGS=", "CARGO_NET_OFFLINE=true"}
	return g
}

// needRustTargetLibrary skips a test, except in CI, where Rust is installed without its Wasm target.
func needRustTargetLibrary(t *testing.T) {
	dir, err := exec.Command(need(t, "rustc"), "--print", "target-libdir", "--target", "wasm32-unknown-unknown").Output()
	if err == nil {
		_, err = os.Stat(strings.TrimSpace(string(dir)))
	}
	if err != nil && os.Getenv("CI") != "true" {
		t.Skipf("needs Rust's wasm32-unknown-unknown target: %v", err)
	}
	must(t, err)
}

func TestNewPluginRefusesACall(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		lang, tool, rule string
		outer            files // a workspace that knows nothing of the plugin
	}{
		{"go", "go", "main.go", files{"go.mod": "module outer\ngo 1.24\n", "go.work": "go 1.24\nuse .\n"}},
		{"rust", "cargo", "src/lib.rs", files{"Cargo.toml": "[workspace]\n"}},
	} {
		t.Run(c.lang, func(t *testing.T) {
			t.Parallel()
			tool := need(t, c.tool)
			if c.lang == "rust" {
				needRustTargetLibrary(t)
			}
			g := offlineFolder(t, setup{files: c.outer, policy: denyExcept(`"run": {"plugins": [{"use": "my-rule"}]}`)})
			const table = "[plugins.my-rule]\n   wasm = \"my-rule/plugin.wasm\"\n"
			g.run("plugin", "new", "my-rule", "--lang", c.lang).exits(0, table, `{ "use": "my-rule" }`)
			unitTests := g.command(t.Context(), tool, "test")
			unitTests.Dir = g.path("my-rule")
			if out, err := unitTests.CombinedOutput(); err != nil {
				t.Errorf("%s test: %v\n%s", c.tool, err, out)
			}
			g.run("plugin", "test", "my-rule").exits(0, "µs", "3 passed, 0 failed")

			var elsewhere struct{ SHA256 string }
			g.run("plugin", "new", "another place/copy", "--lang", c.lang).exits(0, "test 'another place/copy'")
			g.run("plugin", "build", "another place/copy", "--json").decode(&elsewhere)
			equal(t, "hash of a build elsewhere", elsewhere.SHA256, fmt.Sprintf("%x", sha256.Sum256([]byte(g.read("my-rule/plugin.wasm")))))

			g.write(files{"gateway.toml": g.read("gateway.toml") + table + fmt.Sprintf("sha256 = %q\ntimeout = \"5s\"\n", elsewhere.SHA256)})
			g.start()
			g.as("alice").call("run", `{"name": "bob-1"}`).denied("plugin_denied", "Start the session's name with alice-.")
			g.forwarded(0)
			g.as("alice").call("run", `{"name": "alice-1"}`).allowed()

			rule := "my-rule/" + c.rule
			g.write(files{rule: strings.Replace(g.read(rule), "name with", "name by", 1)})
			g.run("plugin", "test", "my-rule").exits(1, `want it to contain "with alice-"`, "cases.jsonc:14:5", "2 passed, 1 failed")
			g.write(files{rule: "broken"})
			lacks(t, g.run("plugin", "test", "my-rule").exits(1, c.rule, "build failed").stdout, "passed")
		})
	}
}

func TestPluginNewOverwritesNothing(t *testing.T) {
	t.Parallel()
	g := offlineFolder(t, setup{files: files{"mine/main.go": "precious"}})
	g.run("plugin", "new", "mine").exits(1, "mine/main.go already exists")
	left, err := os.ReadDir(g.path("mine"))
	must(t, err)
	equal(t, "files in the folder", len(left), 1)
	equal(t, "main.go", g.read("mine/main.go"), "precious")
	g.run("plugin", "new", "other", "--lang", "zig").exits(2, "go or rust")
}

func TestPluginBuildNamesWhatIsMissing(t *testing.T) {
	t.Parallel()
	g := offlineFolder(t, setup{})
	g.run("plugin", "build").exits(1, "no Go files and no Cargo.toml")
	g.run("plugin", "test").exits(1, "no cases.jsonc")
	g.env = append(g.env, "PATH="+g.path("bin"))
	for lang, advice := range map[string]string{"go": "install Go", "rust": "install Rust"} {
		g.run("plugin", "new", lang, "--lang", lang).exits(0)
		g.run("plugin", "build", lang).exits(1, advice)
	}
	g.write(files{"bin/cargo": "#!/bin/sh\nexit 101\n", "bin/rustc": "#!/bin/sh\necho " + g.path("no-such-target") + "\n"})
	must(t, os.Chmod(g.path("bin/cargo"), 0o700))
	must(t, os.Chmod(g.path("bin/rustc"), 0o700))
	g.run("plugin", "build", "rust").exits(1, "cannot build Wasm", "rustup target add wasm32-unknown-unknown")
}

func TestPluginCommandsTakeAModuleWithoutSource(t *testing.T) {
	t.Parallel()
	wasm, err := plugins.Wasm("package-allowlist")
	must(t, err)
	g := offlineFolder(t, setup{files: files{"plugin.wasm": string(wasm), "cases.jsonc": `{"version": "1",
		"config": {"arguments": {"packages": "pip"}, "allow": {"pip": ["numpy"]}},
		"cases": [{"tool": "install", "arguments": {"packages": ["numpy"]}, "expect": {"decision": "allow"}}]}`}})
	g.run("plugin", "test").exits(0, "Not rebuilt", "1 passed")
	g.run("plugin", "inspect", "package-allowlist").exits(0, fmt.Sprintf("%x", sha256.Sum256(wasm)), "toolgate_v1_check", "fd_write", "only with a config")
	g.run("plugin", "inspect", "cases.jsonc", "--json").exits(1, `"loads": false`, "not a core WebAssembly module")
}
