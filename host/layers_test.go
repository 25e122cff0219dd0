package host

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const (
	module   = "github.com/toolgate-mcp/toolgate/"
	internal = module + "host/internal/"
)

// A package may import those of its own family, those of lower tiers, and those before it in its tier.
var tiers = [][]string{
	{"diag", "disk", "fair", "rawjson"},
	{"wire", "config", "process"},
	{"policy", "store", "plugin", "certs", "telemetry", "mcphttp"},
	{"limit", "handle", "approval", "grant", "audit", "upstream"},
	{"gate", "authn"},
	{"gateway"},
	{"endpoint", "ops", "policytest", "client", "plugindev"},
	{"admin", "server", "cli"},
}

func familyOf(pkg string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(pkg, internal), "/")
	return name
}

func TestImportsRunDownTheTiers(t *testing.T) {
	order := slices.Concat(tiers...)
	for pkg, imports := range listImports(t, "internal", ".Imports") {
		place := slices.Index(order, familyOf(pkg))
		if place < 0 {
			t.Errorf("%s has no tier", pkg)
		}
		for _, imported := range imports {
			if strings.HasPrefix(imported, internal) && slices.Index(order, familyOf(imported)) > place {
				t.Errorf("%s imports %s, which is not below it", pkg, imported)
			}
		}
	}
}

func TestGuestsNeverImportTheHost(t *testing.T) {
	for _, dir := range []string{"../plugins", "../sdk"} {
		for _, env := range [][]string{nil, {"GOOS=wasip1", "GOARCH=wasm"}} {
			for pkg, dependencies := range listImports(t, dir, ".Deps", env...) {
				for _, dependency := range dependencies {
					if strings.HasPrefix(dependency+"/", module+"host/") {
						t.Errorf("%s depends on %s", pkg, dependency)
					}
				}
			}
		}
	}
}

// listImports maps each package under dir to one of its lists in "go list".
func listImports(t *testing.T, dir, field string, env ...string) map[string][]string {
	t.Helper()
	// Reading the folders tells the test cache that the result depends on them.
	if err := filepath.WalkDir(dir, func(_ string, _ fs.DirEntry, err error) error { return err }); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join `+field+` " "}}`, "./...")
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), env...), t.Output()
	out, err := cmd.Output()
	if err != nil || len(out) == 0 {
		t.Fatalf("go list found no packages in %s: %v", dir, err)
	}
	packages := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		words := strings.Fields(line)
		packages[words[0]] = words[1:]
	}
	return packages
}
