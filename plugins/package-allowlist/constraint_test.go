package main

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/sdk/guest"
)

type constraintCase struct {
	Ecosystem            string
	Entries, Allow, Deny []string
}

func constraintCases(t testing.TB) (cases []constraintCase) {
	data, err := os.ReadFile("testdata/constraints.json")
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(data, &cases); err != nil || len(cases) == 0 {
		t.Fatalf("%d cases: %v", len(cases), err)
	}
	return cases
}

func TestConstraints(t *testing.T) {
	for _, c := range constraintCases(t) {
		repeated := slices.DeleteFunc(slices.Clone(c.Entries), isNpmScopeEntry)
		for want, specs := range map[string][]string{"allow": append(repeated, c.Allow...), "deny": c.Deny} {
			for _, spec := range specs {
				packageCase{Ecosystem: c.Ecosystem, Allow: c.Entries, Spec: spec, Want: want}.run(t)
			}
		}
	}
}

func TestAnUnpinnedRequestIsToldWhatToAskFor(t *testing.T) {
	got := judge(t, "pip", []string{"numpy>=1.26,<2"}, "numpy").Reason()
	if !strings.Contains(got, `Ask for "numpy>=1.26,<2"`) || !strings.Contains(got, "name==1.2.3") {
		t.Error(got)
	}
}

func TestUnsupportedConstraintsFailTheLoad(t *testing.T) {
	for ecosystem, entries := range map[string][]string{
		"pip":   {"a===1", "a>=1rc1", "a<1!2", "a>=1.*", "a~=1", "a==1rc1,<2", "a==1!1.*"},
		"npm":   {"a@latest", "a@*", "a@1 || 2", "a@1||2", "a@1 - 2", "a@^1.0.0-rc.1", "a@1.x.3"},
		"go":    {"x.org/a@latest", "x.org/a@patch"},
		"cargo": {"a@1.0.0-rc.1", "a@~1.0.0-rc.1"},
		"apk":   {"jq>1", "jq<=1", "jq>=1-r1", "jq~1_rc1"},
	} {
		for _, entry := range entries {
			if _, err := ruleFor(ecosystem, []string{entry}); err == nil || !strings.Contains(err.Error(), "constraint is not supported") {
				t.Errorf("%s %q: %v", ecosystem, entry, err)
			}
		}
	}
}

// constrained says, independently of the parsers, the most that one constraint in each ecosystem may let through.
var constrained = map[string]struct {
	entry   string
	outline *regexp.Regexp
}{
	"pip":   {"a>=1,<2", regexp.MustCompile(`^[aA](\[\])?\(?(>=1,<2|==1(\.\d+)*)\)?(;.*)?$`)},
	"npm":   {"a@^4", regexp.MustCompile(`^a@(\^4|=?v?4\.\d+\.\d+)$`)},
	"go":    {"x.org/a@v1.6", regexp.MustCompile(`^x\.org/a(/[^@]+)?@v1\.6(\.\d+)?$`)},
	"cargo": {"a@1", regexp.MustCompile(`^[aA]@(1|=1\.\d+\.\d+)$`)},
	"apk":   {"jq~1.7", regexp.MustCompile(`^jq(~1\.7|=1\.7(\.\d+)*-r\d+)$`)},
	"apt":   {"jq=1.6-2.1", regexp.MustCompile(`^jq(:\w+)?=1\.6-2\.1$`)},
}

func checkConstrained(t *testing.T, spec string) {
	for ecosystem, c := range constrained {
		if judge(t, ecosystem, []string{c.entry}, spec).Decision() == "allow" && !c.outline.MatchString(strings.ReplaceAll(spec, " ", "")) {
			t.Errorf("%s %q allows %q", ecosystem, c.entry, spec)
		}
		// As an entry, it fails the load or allows only requests that name a version.
		_, err := ruleFor(ecosystem, []string{spec})
		if name, _, cut := strings.Cut(spec, "="); err == nil && cut {
			if bare := strings.TrimRight(name, "@<>!~( "); alnum.spans(bare) && judge(t, ecosystem, []string{spec}, bare).Decision() == "allow" {
				t.Errorf("%s %q allows %q", ecosystem, spec, bare)
			}
		}
	}
}

func TestTheHandleChoosesTheEcosystem(t *testing.T) {
	rule, err := configure(guest.Parse(`{"arguments": {"p": "handle"}, "allow": {"pip": ["a"]}}`))
	if err != nil {
		t.Fatal(err)
	}
	call := guest.Call{Arguments: object("p", texts("a", "b"))}
	if got := rule(call); !strings.Contains(got.Reason(), "names no handle") {
		t.Errorf("no handle: %s %q", got.Decision(), got.Reason())
	}
	for language, reason := range map[string]string{
		`"python"`: `pip package "b"`, `"javascript"`: `npm package "a"`, `"typescript"`: "npm package", `"go"`: "go package",
		`"rust"`: "cargo package", `"bash"`: "apk package", `"apt"`: "apt package",
		`"ruby"`: `unknown language "ruby"`, `"handle"`: "unknown language", `null`: "no language", `1`: "no language",
	} {
		call.Handle = &guest.Handle{Attributes: guest.Parse(`{"language":` + language + `}`)}
		if got := rule(call); got.Decision() != "deny" || !strings.Contains(got.Reason(), reason) {
			t.Errorf("%s: %s %q, want %q", language, got.Decision(), got.Reason(), reason)
		}
	}
}
