package policy

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

// written turns "a gt 1; a lt 0" into a list of conditions.
func written(short string) string {
	var all []string
	for one := range strings.SplitSeq(short, "; ") {
		words := strings.SplitN(one, " ", 3)
		all = append(all, fmt.Sprintf(`{"path": "args.%s", "op": %q, "value": %s}`, words[0], words[1], words[2]))
	}
	return "[" + strings.Join(all, ",") + "]"
}

func ruleOn(key, short string) string {
	return fmt.Sprintf(`"tools": {"run": {%q: [{"conditions": %s}]}}`, key, written(short))
}

func denyingBut(t *testing.T, members string) *Policy {
	t.Helper()
	return compile(t, `"default": "deny", `+members)
}

// expectWarning wants one warning with that text or, for "", none.
func expectWarning(t *testing.T, subject string, got diag.Problems, want string) {
	t.Helper()
	if want == "" && len(got) == 0 || want != "" && len(got) == 1 && got[0].Warning && got[0].Line > 0 && strings.Contains(got[0].Message, want) {
		return
	}
	t.Errorf("%s\nwant %q, got: %v", subject, want, got)
}

func TestWarnings(t *testing.T) {
	const handles = `"handles": {"box": {"create": [{"tool": "run", "ids": ["result.id"]}]}}`
	for _, c := range [][2]string{
		{ruleOn("deny_if", `a eq "x"; a eq "y"`), "never matches"},
		{ruleOn("approve_if", `a in [1,2]; a gt 2`), "never matches"},
		{ruleOn("deny_if", `a regex "^x"; a exists false`), "never matches"},
		{ruleOn("deny_if", `a eq "cafe\u0301"`), ""},
		{ruleOn("require", `a eq "cafe\u0301"`), "composed form"},
		{ruleOn("approve_if", `a contains "cafe\u0301"`), "composed form"},
		{ruleOn("require", `a in ["cafe\u0301","caf\u00e9"]`), ""},
		{ruleOn("deny_if", `a in []`), `"in" is empty`},
		{ruleOn("deny_if", `a not_in []`), "excludes nothing"},
		{ruleOn("deny_if", `a in [1,"2"]`), "mixes types"},
		{ruleOn("require", `a gte 5; a lt 5`), "no call passes"},
		{ruleOn("require", `a gt 9007199254740993; a lte 9007199254740992`), "no call passes"},
		{ruleOn("require", `a gte 5; a lte 5.0`), ""},
		{ruleOn("require", `a gt 1; a lt 2; b eq 7`), ""},
		{ruleOn("require", `a in [1,3]; a gt 2`), ""},
		{ruleOn("require", `a exists false; a lt 5, "default": 1`), ""},
		{ruleOn("deny_if", `a[*] eq "x"; a[*] eq "y"`), ""},
		{`"tools": {"run": {"require": [{"conditions": ` + written(`a eq 1`) + `}, {"conditions": ` + written(`a eq 2`) + `}]}}`, "every requirement"},
		{`"tools": {"run": {"require": [{"conditions": ` + written(`a eq 1`) + `}, {"when": ` + written(`b eq 1`) + `, "conditions": ` + written(`a eq 2`) + `}]}}`, ""},
		{`"tools": {"run": {"require": [{"conditions": []}]}}`, "passes every call"},
		{`"tools": {"run": {"deny_if": [{"conditions": []}]}}`, ""},
		{`"hide": ["run"], "tools": {"run": {}}`, "but hidden"},
		{`"hide": ["run"], "tools": {"run": {"action": "deny"}}`, ""},
		{`"tools": {"run": {"action": "deny", "rate_limit": "1/hour"}}`, "has no effect"},
		{`"mode": "report", "tools": {"run": {"action": "deny", "rate_limit": "1/hour"}}`, ""},
		{`"all_tools": {"limits": [{"counter": "c", "window": 1, "max": 2, "increment": 3}]}`, "none ever fits"},
		{`"all_tools": {"limits": [{"counter": "c", "window": 1, "max": 2, "increment": 2}]}`, ""},
		{handles, "denied by default"},
		{handles + `, "tools": {"run": {}}`, ""},
	} {
		expectWarning(t, c[0], denyingBut(t, c[0]).Lint(), c[1])
	}
}

func TestShippedPoliciesGetNoWarning(t *testing.T) {
	published, _ := filepath.Glob("../../../testdata/policylayer/*.json")
	if len(published) == 0 {
		t.Fatal("PolicyLayer's files are missing")
	}
	for _, file := range published {
		p, _ := Parse(file, readFile(t, file))
		expectWarning(t, file, p.Lint(), "")
	}
	for preset, server := range map[string]string{
		"docker-interpreter": "mcp-docker-code-interpreter", "modal-sandbox": "mcp4modal_sandbox", "multilang-sandbox": "mcp-multilang-sandbox",
	} {
		p, _ := Parse(preset, readFile(t, "../../../policies/"+preset+".json"))
		schemas := map[string]rawjson.Value{}
		for tool := range call(t, "", string(readFile(t, "../../../testdata/catalogues/"+server+".json"))).Arguments.Get("tools").Elements() {
			schemas[tool.Get("name").Text()] = tool.Get("inputSchema")
		}
		expectWarning(t, preset, append(p.Lint(), p.CompareWith(server, schemas)...), "")
	}
}

func TestComparisonWithAnUpstream(t *testing.T) {
	schemas := map[string]rawjson.Value{"run": call(t, "", `{"type": "object", "$defs": {
		"File": {"type": "object", "properties": {"name": {"type": "string"}}}, "Loop": {"$ref": "#/$defs/Loop"}},
		"properties": {"code": {"type": "string"}, "env": {"type": "object"}, "loop": {"$ref": "#/$defs/Loop"},
			"files": {"anyOf": [{"type": "array", "items": {"$ref": "#/$defs/File"}}, {"type": "null"}]}}}`).Arguments}
	for _, c := range [][2]string{
		{`"tools": {"rnu": {}}`, `no tool "rnu"; the nearest is "run"`},
		{`"hide": ["rnu", "*"]`, `no tool "rnu"`},
		{ruleOn("deny_if", `cdoe eq "x"`), `args.cdoe; the nearest is "code"`},
		{ruleOn("deny_if", `files[*].names eq "x"`), `the nearest is "name"`},
		{ruleOn("deny_if", `code[*] eq "x"`), "args.code is not a list"},
		{ruleOn("deny_if", `files.name eq "x"`), "args.files is not an object"},
		{ruleOn("deny_if", `files[0].name eq "args.text"; env.HOME exists true; loop.a exists true`), ""},
		{`"redact": ["args.evn"]`, `"env"`},
		{`"all_tools": {"limits": [{"counter": "c", "window": 1, "max": 2, "increment_from": "args.cpu"}]}`, "args.cpu"},
		{`"handles": {"box": {"create": [{"tool": "run", "ids": ["result.id"]}], "use": [{"tool": ["run"], "id": "args.box"}]}}`, "args.box"},
	} {
		expectWarning(t, c[0], denyingBut(t, c[0]).CompareWith("u", schemas), c[1])
	}
}
