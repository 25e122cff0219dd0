package policy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

func TestGuardsAreHeldToTheSchema(t *testing.T) {
	const listed = `{"type": "object", "properties": {"packages": {}, "path": {}, "image": {}}}`
	for _, c := range []struct {
		plugin, arguments, schema string
		denied                    bool
		warning                   string
	}{
		{"package-allowlist", `{"package": "pip"}`, listed, true, `denies every call; the nearest is "packages"`},
		{"path-guard", `["paht"]`, listed, true, `the nearest is "path"`},
		{"image-allowlist", `["Image"]`, listed, true, "denies every call"},
		{"path-guard", `["paht"]`, `{"$ref": "#/$defs/A", "$defs": {"A": {"properties": {"path": {}}, "additionalProperties": true}}}`, true, "denies every call"},
		{"package-allowlist", `{"packages": "pip", "apt": "apt"}`, listed, false, `no argument "apt", so package-allowlist checks nothing there`},
		{"package-allowlist", `{"packages": "pip"}`, listed, false, ""},
		{"path-guard", `["path"]`, `{"oneOf": [{"properties": {"url": {}}}, {"properties": {"path": {}}}]}`, false, ""},
		{"path-guard", `["path"]`, `{"type": "object"}`, false, ""},
		{"my-own", `["paht"]`, listed, false, ""},
	} {
		use := fmt.Sprintf(`{"plugins": [{"use": %q, "config": {"arguments": %s}}]}`, c.plugin, c.arguments)
		schemas := map[string]rawjson.Value{"run": call(t, "", c.schema).Arguments}
		p := denyingBut(t, `"tools": {"run": `+use+`}`)
		if d := p.CheckGuards("run", schemas["run"]); (d != nil) != c.denied || c.denied && d.Rule != "/tools/run/plugins/0/config/arguments" {
			t.Errorf("%s on %s: got %+v", use, c.schema, d)
		}
		expectWarning(t, use, p.CompareWith("u", schemas), c.warning)

		p = denyingBut(t, `"tools": {"run": {}}, "all_tools": `+use)
		if d, warnings := p.CheckGuards("run", schemas["run"]), p.CompareWith("u", schemas); d != nil || (len(warnings) > 0) != (c.warning != "") {
			t.Errorf("%s for all tools: got %+v and %v", use, d, warnings)
		}
	}
}

func TestAGuardsArgumentHasOneSpelling(t *testing.T) {
	p := compile(t, accents.Replace(`"default": "allow", "all_tools": {"plugins": [{"use": "path-guard", "config": {"arguments": ["r<C>p"]}}]}`))
	if p.Judge(call(t, "run", accents.Replace(`{"r<C>p": "/"}`))) != nil || p.Judge(call(t, "run", accents.Replace(`{"r<D>p": "/"}`))) == nil {
		t.Error("only the other form must be denied")
	}
}

func TestLabelsThatNoGrantHas(t *testing.T) {
	const reads = `[{"path": "grant.labels.rol", "op": "eq", "value": "grant.labels.text"}, {"path": "grant.name", "op": "eq", "value": "x"}]`
	for _, place := range []string{
		`"tools": {"run": {"deny_if": [{"conditions": %s}]}}`,
		`"tools": {"value": {"require": [{"when": %s, "conditions": []}]}}`,
		`"all_tools": {"limits": [{"counter": "c", "window": 1, "max": 1, "when": %s}]}`,
		`"handles": {"box": {"create": [{"tool": "run", "ids": ["result.id"], "when": %s}]}}`,
	} {
		p := denyingBut(t, fmt.Sprintf(place, reads))
		expectWarning(t, place, p.CompareLabels([]string{"role", "team"}), `no grant has the label "rol", so grant.labels.rol is always missing; the nearest is "role"`)
		expectWarning(t, place, p.CompareLabels([]string{"rol"}), "")
	}
}

func TestReasonsQuoteNoSecret(t *testing.T) {
	long := "postgres://" + strings.Repeat("u", 55) + ":pw-example and more@db/x"
	for _, c := range [][3]string{
		{`url regex "^https:"`, `{"url": "postgres://admin:pw-example@db/x"}`, `"postgres://admin:[redacted]@db/x"`},
		{`url regex "^https:"`, `{"url": "postgres:\u002f\u002fadmin\u003apw-example\u0040db/x"}`, "[redacted]"},
		{`url regex "^https:"`, `{"url": "` + long + `"}`, "[redacted]"},
		{`url neq "postgres://admin:pw-example@db/x"`, `{"url": "postgres://admin:pw-example@db/x"}`, "[redacted]"},
		{`url in ["postgres://admin:pw-example@db/x"]`, `{"url": "x"}`, "[redacted]"},
		{`password regex "^.{20}"`, `{"password": "pw-example"}`, `must match the pattern "^.{20}".`},
		{`auth.apiKey eq "pw-example"`, `{"auth": {"apiKey": "pw-examples"}}`, notShown},
		{`secrets[*] contains "-x-"`, `{"secrets": ["pw-example"]}`, "must contain"},
		{`max_tokens lte 10`, `{"max_tokens": 11}`, "but it is 11"},
	} {
		d := denyingBut(t, ruleOn("require", c[0])).Judge(call(t, "run", c[1]))
		if d == nil || strings.Contains(d.Reason, "pw-ex") || !strings.Contains(d.Reason, c[2]) {
			t.Errorf("%s on %s: got %+v, want %q", c[0], c[1], d, c[2])
		}
	}
}
