package compat_test

import (
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

var updateNames = flag.Bool("update", false, "add new names to testdata/compat/names.txt")

// TestCompatNames holds the names that users depend on to a list, which -update only ever adds to.
func TestCompatNames(t *testing.T) {
	t.Parallel()
	const list = compatDir + "/names.txt"
	g := harness.Prepare(t, harness.Setup{})
	now := slices.Concat(commandNames(g), configurationKeys(g), policyKeys(g), namesInSource(t), goExports(t), rustExports(t))
	listed := captures(`(?m)^([^\r\n]+)`, harness.ReadFile(t, list))
	for _, name := range listed {
		if !slices.Contains(now, name) {
			t.Errorf("%q was removed or renamed, which breaks those who use it", name)
		}
	}
	all := slices.Compact(slices.Sorted(slices.Values(append(now, listed...))))
	if *updateNames {
		assert.Must(t, os.WriteFile(list, []byte(strings.Join(all, "\n")+"\n"), 0o600))
		return
	}
	for _, name := range all {
		if !slices.Contains(listed, name) {
			t.Errorf("%q is new; if it is to stay for good, run: go test ./cmd/toolgate/e2e/compat -run TestCompatNames -update", name)
		}
	}
}

// captures is the first group of every match.
func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// commandTree maps each command, such as "toolgate grant create", to the flags in its help.
func commandTree(g *harness.Gateway, path ...string) map[string][]string {
	help := g.Run(append(slices.Clone(path), "--help")...).Exits(0).Stdout
	flags := slices.Concat(captures(`(?m)^  (?:-\w,|   ) (--[\w-]+)`, help), captures(`(?m)^  (-\w), --`, help))
	tree := map[string][]string{strings.Join(append([]string{"toolgate"}, path...), " "): flags}
	_, commands, _ := strings.Cut(help, "Available Commands:\n")
	commands, _, _ = strings.Cut(commands, "\n\n")
	for _, name := range captures(`(?m)^  (\S+)`, commands) {
		maps.Copy(tree, commandTree(g, append(slices.Clone(path), name)...))
	}
	return tree
}

func commandNames(g *harness.Gateway) (names []string) {
	tree := commandTree(g)
	for command, flags := range tree {
		names = append(names, "command "+command)
		for _, name := range flags {
			if command == "toolgate" || !slices.Contains(tree["toolgate"], name) {
				names = append(names, "flag "+command+" "+name)
			}
		}
	}
	return names
}

// sourceFiles is the Go files of a folder, without its tests.
func sourceFiles(t testing.TB, dir string) []string {
	paths, err := filepath.Glob(filepath.Join(harness.Repository, dir, "*.go"))
	assert.Must(t, err)
	return slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "_test.go") })
}

func sourceOf(t testing.TB, pkg string) string {
	var text strings.Builder
	for _, path := range sourceFiles(t, "host/internal/"+pkg) {
		text.WriteString(harness.ReadFile(t, path))
	}
	return text.String()
}

// knownKeys offers check every word that a parser's package quotes, and returns those that are not
// unknown keys to it. write makes a file's text from the words, each at the start of a line.
func knownKeys(g *harness.Gateway, pkg string, write func(words []string) string, check ...string) (known []string) {
	words := slices.Compact(slices.Sorted(slices.Values(captures(`"([a-z][a-z0-9_]*)"`, sourceOf(g.T, pkg)))))
	for batch := range slices.Chunk(words, 45) { // a report stops at 100 problems
		text := write(batch)
		g.Write(harness.Files{"probe": text})
		report := g.Run(append(check, "probe")...).Exits(1)
		// A key in an array of tables is reported by name only.
		unknownLines := captures(`(?m)^probe:(\d+):.*unknown key`, report.Stdout+report.Stderr)
		unknownWords := captures(`(\w+) is an unknown key`, report.Stdout+report.Stderr)
		for i, line := range strings.Split(text, "\n") {
			for _, word := range captures(`^"?(\w+)`, line) {
				if !slices.Contains(unknownLines, fmt.Sprint(i+1)) && !slices.Contains(unknownWords, word) {
					known = append(known, word)
				}
			}
		}
	}
	return known
}

func configurationKeys(g *harness.Gateway) (names []string) {
	for _, table := range []string{"", "[tls]", "[admin]", "[store]", "[oauth]", "[audit]", "[bounds]", "[approvals]",
		"[upstreams.NAME]", "[grants.NAME]", "[plugins.NAME]", "[identity.NAME]", "[[identity.NAME.rules]]"} {
		write := func(words []string) string { return table + "\n" + strings.Join(words, " = 0.5\n") + " = 0.5\n" }
		for _, key := range knownKeys(g, "config", write, "check", "-c") {
			names = append(names, "configuration "+strings.TrimSpace(table+" "+key))
		}
	}
	return names
}

func policyKeys(g *harness.Gateway) (names []string) {
	for _, place := range []string{"", "all_tools.", "tools.NAME.", "tools.NAME.require[].", "tools.NAME.require[].conditions[].",
		"tools.NAME.limits[].", "tools.NAME.rate_limit.", "tools.NAME.plugins[].", "handles.NAME.", "handles.NAME.caps[].",
		"handles.NAME.create[].", "handles.NAME.create[].expires_in.", "handles.NAME.use[].", "handles.NAME.extend[].",
		"handles.NAME.release[].", "handles.NAME.list[]."} {
		write := func(words []string) string {
			return nestedAt(place, "{\n\""+strings.Join(words, "\": 0.5,\n\"")+"\": 0.5}")
		}
		for _, key := range knownKeys(g, "policy", write, "check") {
			names = append(names, "policy "+place+key)
		}
	}
	return names
}

// nestedAt puts a JSON value at a place such as "tools.NAME.limits[].".
func nestedAt(place, value string) string {
	step, rest, more := strings.Cut(place, ".")
	if !more {
		return value
	}
	if name, isList := strings.CutSuffix(step, "[]"); isList {
		return fmt.Sprintf("{%q: [%s]}", name, nestedAt(rest, value))
	}
	return fmt.Sprintf("{%q: %s}", step, nestedAt(rest, value))
}

// namesInSource is the names that the binary has no way to list.
func namesInSource(t testing.TB) (names []string) {
	for _, kind := range []struct{ pkg, pattern, name string }{
		{"admin", `route\("(\w+)", "([^"]+)"`, "route admin $1 /api/v1/$2"},
		{"admin", `mux\.Handle\("(\w+ /\w*)"`, "route admin $1"},
		{"server", `case "(/\w+)"`, "route $1"},
		{"endpoint", `"(/mcp\w*)"`, "route $1"},
		{"authn/oauth", `Path += "(/[^"]+)"`, "route $1"},
		{"policy", `Code = "(\w+)"`, "denial $1"},
		{"policy", `(?m)^\t\{"(\w+)", "[a-z ]+", `, "operator $1"},
		{"telemetry", `"(toolgate_\w+)"`, "metric $1"},
		{"plugin", `"(toolgate_v\d+_\w+)"`, "abi $1"},
	} {
		pattern := regexp.MustCompile(kind.pattern)
		for _, match := range pattern.FindAllString(sourceOf(t, kind.pkg), -1) {
			names = append(names, pattern.ReplaceAllString(match, kind.name))
		}
	}
	return names
}

func goExports(t testing.TB) (names []string) {
	for _, pkg := range []string{"host", "sdk/guest", "sdk/guest/result"} {
		for _, path := range sourceFiles(t, pkg) {
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
			assert.Must(t, err)
			ast.FileExports(file)
			for _, name := range declaredIn(file, "") {
				if ast.IsExported(name) { // a method of an unexported type is not
					names = append(names, "go "+pkg+" "+name)
				}
			}
		}
	}
	return names
}

func declaredIn(root ast.Node, owner string) (names []string) {
	add := func(idents ...*ast.Ident) {
		for _, ident := range idents {
			names = append(names, owner+ident.Name)
		}
	}
	ast.Inspect(root, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncDecl:
			if node.Recv == nil {
				add(node.Name)
			} else {
				names = append(names, strings.TrimPrefix(types.ExprString(node.Recv.List[0].Type), "*")+"."+node.Name.Name)
			}
		case *ast.TypeSpec:
			add(node.Name)
			names = append(names, declaredIn(node.Type, node.Name.Name+".")...)
		case *ast.ValueSpec:
			add(node.Names...)
		case *ast.Field:
			add(node.Names...)
		case *ast.FuncType: // its parameters' names are free to change
		default:
			return true
		}
		return false
	})
	return names
}

// rustExports relies on rustfmt's layout: items start a line, and their members are indented once.
func rustExports(t testing.TB) (names []string) {
	sources := filesUnder(t, harness.Repository+"/sdk/rust/src")
	public := captures(`(\w+)`, strings.Join(captures(`(?m)^pub use \w+::([^;]+);`, sources["lib.rs"]), " "))
	for _, name := range append(captures(`#\[macro_export\]\s+macro_rules! (\w+)`, sources["lib.rs"]), public...) {
		names = append(names, "rust "+name)
	}
	item := regexp.MustCompile(`(?ms)^(?:pub struct|pub enum|impl(?:<[^>]*>)?) (\w+)(?:<[^>\n]*>)? \{$(.*?)^\}`)
	for _, source := range sources {
		for _, match := range item.FindAllStringSubmatch(source, -1) {
			if !slices.Contains(public, match[1]) {
				continue
			}
			for _, member := range append(captures(`(?m)^    pub (?:const )?(?:fn )?(\w+)`, match[2]), captures(`(?m)^    ([A-Z]\w*)[,(]`, match[2])...) {
				names = append(names, "rust "+match[1]+"::"+member)
			}
		}
	}
	return names
}
