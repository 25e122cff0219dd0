package compat_test

import (
	"flag"
	"fmt"
	"maps"
	"net/http"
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

// nameKinds has an entry for each word that starts a line of names.txt.
var nameKinds = map[string]struct {
	// shown is the names that a user can find. Where toolgate cannot list them, it tries those asked for.
	shown func(g *harness.Gateway, asked []string) []string
	// madeUp must be found missing, which proves that the check can fail.
	madeUp []string
}{
	"abi":           {abiExports, []string{"toolgate_v1_made_up"}},
	"command":       {commands, []string{"toolgate grant made-up"}},
	"configuration": {configurationKeys, []string{"made_up", "[tls] made_up", "[[identity.NAME.rules]] made_up", "[made_up] listen"}},
	"denial":        {denialCodes, []string{"made_up"}},
	"flag":          {flags, []string{"toolgate check --made-up"}},
	"go":            {goExports, []string{"sdk/guest MadeUp", "sdk/guest Call.MadeUp"}},
	"metric":        {metrics, []string{"toolgate_made_up"}},
	"operator":      {operators, []string{"made_up"}},
	"policy":        {policyKeys, []string{"made_up", "tools.NAME.limits[].made_up", "made_up.version"}},
	"route": {routes, []string{"/made-up", "/oauth/made-up", "/.well-known/made-up", "admin GET /made-up",
		"admin GET /api/v1/made-up", "admin POST /api/v1/grants/{name}/made-up", "admin DELETE /api/v1/grants"}},
	"rust": {rustExports, []string{"MadeUp", "Value::made_up"}},
}

// TestCompatNames holds the names that users depend on to a list, which -update only ever adds to.
func TestCompatNames(t *testing.T) {
	t.Parallel()
	const list = compatDir + "/names.txt"
	lines := captures(`(?m)^([^\r\n]+)`, harness.ReadFile(t, list))
	listed := map[string][]string{}
	for _, line := range lines {
		kind, name, _ := strings.Cut(line, " ")
		assert.Equal(t, "there is a check for "+line, nameKinds[kind].shown != nil, true)
		listed[kind] = append(listed[kind], name)
	}
	for kind, check := range nameKinds {
		t.Run(kind, func(t *testing.T) {
			asked := slices.Concat(listed[kind], check.madeUp)
			shown := check.shown(harness.Prepare(t, servesEveryName), asked)
			missing := without(asked, shown)
			for _, name := range without(check.madeUp, missing) {
				t.Errorf("%q is made up, yet it passed", name)
			}
			for _, name := range without(missing, check.madeUp) {
				t.Errorf("%q was removed or renamed, which breaks those who use it", name)
			}
			for _, name := range without(shown, asked) {
				lines = append(lines, kind+" "+name)
				if !*updateNames {
					t.Errorf("%q is new; if it is to stay for good, run: go test ./cmd/toolgate/e2e/compat -run TestCompatNames -update", name)
				}
			}
		})
	}
	if *updateNames {
		assert.Must(t, os.WriteFile(list, []byte(strings.Join(sortedSet(lines), "\n")+"\n"), 0o600))
	}
}

var servesEveryName = harness.Setup{
	Policy: harness.DenyExcept(harness.RunNeedsApproval + `, "secret": {"plugins": [{"use": "secret-guard", "config": {"except": ["result"]}}]}`),
	Tables: harness.AdminTable + "[oauth]\nenabled = true\n[approvals]\n" + harness.BriefHold,
}

func sortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func without(names, others []string) []string {
	return slices.DeleteFunc(sortedSet(names), func(name string) bool { return slices.Contains(others, name) })
}

func docPage(g *harness.Gateway, name string) string {
	return harness.ReadFile(g.T, harness.Repository, "docs", name)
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

func commands(g *harness.Gateway, _ []string) []string {
	return slices.Collect(maps.Keys(commandTree(g)))
}

func flags(g *harness.Gateway, _ []string) (names []string) {
	tree := commandTree(g)
	for command, own := range tree {
		if command != "toolgate" {
			own = without(own, tree["toolgate"])
		}
		for _, name := range own {
			names = append(names, command+" "+name)
		}
	}
	return names
}

// complaints is what check says of a file that it must refuse.
func complaints(g *harness.Gateway, text string, flags ...string) string {
	g.Write(harness.Files{"probe": text})
	report := g.Run(slices.Concat([]string{"check"}, flags, []string{"probe"})...).Exits(1)
	return report.Stdout + report.Stderr
}

// configurationKeys offers check the keys asked for and the manual's words, in each table.
func configurationKeys(g *harness.Gateway, asked []string) (names []string) {
	all := strings.Join(asked, "\n")
	words := sortedSet(append(captures(`(?m)(\w+)$`, all), captures("[`.]([a-z][a-z0-9_]*)`", docPage(g, "configuration.md"))...))
	for _, table := range sortedSet(captures(`(?m)^(\S+ |)\w+$`, all)) {
		for batch := range slices.Chunk(words, 45) { // a report stops at 100 problems
			text := table + "\nno_such_key = 0.5\n" + strings.Join(batch, " = 0.5\n") + " = 0.5\n"
			unknown := captures(`(\w+) is an unknown key`, complaints(g, text, "-c"))
			if !slices.Contains(unknown, "no_such_key") { // check did not read this table
				continue
			}
			for _, key := range without(batch, unknown) {
				names = append(names, table+key)
			}
		}
	}
	return names
}

// policyKeys puts an unknown key at each place, for check to list the known ones.
func policyKeys(g *harness.Gateway, asked []string) (names []string) {
	for _, place := range sortedSet(captures(`(?m)^(.*\.|)\w+$`, strings.Join(asked, "\n"))) {
		report := complaints(g, nestedAt(place, `{"no_such_key": 1}`))
		for _, keys := range captures(`unknown key "no_such_key".* The keys here are (.+)`, report) {
			for key := range strings.SplitSeq(keys, ", ") {
				names = append(names, place+key)
			}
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

func operators(g *harness.Gateway, _ []string) []string {
	report := complaints(g, nestedAt("tools.NAME.require[].conditions[].", `{"path": "args.a", "op": "?", "value": 1}`))
	return captures(`"(\w+)",`, harness.LinesWith(report, `"op" must be one of`))
}

// denialCodes is the manual's table. The tests of each feature hold the gateway to its codes.
func denialCodes(g *harness.Gateway, _ []string) []string {
	_, table, _ := strings.Cut(docPage(g, "policies.md"), "| `code` | Cause |")
	table, _, _ = strings.Cut(table, "\n\n")
	return captures("(?m)^\\| `(\\w+)`", table)
}

// abiExports is what a bundled plugin that loads exports, if the manual has it too.
func abiExports(g *harness.Gateway, _ []string) []string {
	var report struct {
		Loads   bool
		Exports []struct{ Name string }
	}
	g.Run("plugin", "inspect", "secret-guard", "--json").Decode(&report)
	assert.Equal(g.T, "the plugin loads", report.Loads, true)
	return slices.DeleteFunc(captures("(?m)^\\| `(toolgate_v\\w+)`", docPage(g, "plugin-abi.md")), func(name string) bool {
		return !slices.Contains(report.Exports, struct{ Name string }{name})
	})
}

// metrics first gives the gateway something to count, since a metric with labels appears with its first value.
func metrics(g *harness.Gateway, _ []string) []string {
	g.Start()
	alice := g.As("alice").Session()
	alice.Call("run", `{}`).Pending()
	alice.Call("secret", `{"result": {"content": [{"type": "text", "text": "ghp_`+strings.Repeat("a1B", 12)+`"}]}}`).Allowed("[REDACTED]")
	g.WithToken("wrong").Get().HasStatus(http.StatusUnauthorized)
	return captures(`(?m)^# TYPE (toolgate_\w+)`, g.Metrics())
}

// routes is those asked for, or in the admin API's manual, that are not answered as an unknown path is.
func routes(g *harness.Gateway, asked []string) []string {
	g.Start()
	asked = slices.Clone(asked)
	for _, route := range captures("`((?:GET|POST|PUT|PATCH|DELETE) [a-z][\\w/]*)", docPage(g, "admin-api.md")) {
		asked = append(asked, "admin "+strings.NewReplacer(" ", " /api/v1/", "NAME", "{name}", "ID", "{id}").Replace(route))
	}
	return slices.DeleteFunc(asked, func(route string) bool {
		client, method, path, unknown := g.As("alice"), http.MethodGet, route, "/no-such-path"
		if words := strings.Fields(route); words[0] == "admin" {
			client, method, path = g.AdminAs("admin").Client, words[1], words[2]
		}
		if strings.HasPrefix(path, "/api/v1/") {
			unknown = "/api/v1" + unknown
		}
		got, refusal := client.At(path).Send(method, "")(), client.At(unknown).Send(method, "")()
		assert.Must(g.T, got.Err)
		assert.Must(g.T, refusal.Err)
		return got.Status == refusal.Status && got.Body == refusal.Body
	})
}

// goExports is the declarations that go doc prints, with their fields and methods.
func goExports(g *harness.Gateway, _ []string) (names []string) {
	root, err := filepath.Abs(harness.Repository)
	assert.Must(g.T, err)
	declaration := regexp.MustCompile(`(?m)^(?:func \((?:\w+ )?\*?(\w+)\)|func|type|const|var) ([A-Z]\w*)`)
	group := regexp.MustCompile(`(?ms)^(?:type (\w+) \w+ \{|const \(|var \()$(.*?)^[})]`)
	for _, pkg := range []string{"host", "sdk/guest", "sdk/guest/result"} {
		doc := g.RunProgram("go", "-C", root, "doc", "-all", "./"+pkg).Exits(0).Stdout
		add := func(owner, name string) { names = append(names, pkg+" "+strings.TrimPrefix(owner+"."+name, ".")) }
		for _, match := range declaration.FindAllStringSubmatch(doc, -1) {
			add(match[1], match[2])
		}
		for _, match := range group.FindAllStringSubmatch(doc, -1) {
			for _, member := range captures(`(?m)(?:^\t|\w, )([A-Z]\w*)`, regexp.MustCompile(`//.*|\(.*`).ReplaceAllString(match[2], "")) {
				add(match[1], member)
			}
		}
	}
	return names
}

// rustExports reads the SDK that "plugin new" hands out. It relies on rustfmt's layout: items start
// a line, and their members are indented once.
func rustExports(g *harness.Gateway, _ []string) (names []string) {
	g.Run("plugin", "new", "rule", "--lang", "rust").Exits(0)
	sources := filesUnder(g.T, g.Path("rule/toolgate-sdk/src"))
	public := captures(`(\w+)`, strings.Join(captures(`(?m)^pub use \w+::([^;]+);`, sources["lib.rs"]), " "))
	names = append(captures(`#\[macro_export\]\s+macro_rules! (\w+)`, sources["lib.rs"]), public...)
	item := regexp.MustCompile(`(?ms)^(?:pub struct|pub enum|impl(?:<[^>]*>)?) (\w+)(?:<[^>\n]*>)? \{$(.*?)^\}`)
	for _, source := range sources {
		for _, match := range item.FindAllStringSubmatch(source, -1) {
			if !slices.Contains(public, match[1]) {
				continue
			}
			for _, member := range append(captures(`(?m)^    pub (?:const )?(?:fn )?(\w+)`, match[2]), captures(`(?m)^    ([A-Z]\w*)[,(]`, match[2])...) {
				names = append(names, match[1]+"::"+member)
			}
		}
	}
	return names
}
