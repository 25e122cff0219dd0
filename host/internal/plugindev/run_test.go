package plugindev

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/host/internal/plugin"
	"github.com/toolgate-mcp/toolgate/host/internal/plugin/wasmtest"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

func casesIn(t *testing.T, text string) ([]Case, error) {
	t.Helper()
	file := filepath.Join(t.TempDir(), CasesFile)
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return ReadCases(file)
}

func oneCase(members string) string {
	return `{"version": "1", "cases": [{"tool": "run", ` + members + `}]}`
}

func TestCaseFilesThatWouldTestNothingAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		`{"version": "1", "cases": []}`: "no cases",
		`{"version": "1"}`:              `lacks "cases"`,
		`{"version": "2", "cases": []}`: "upgrade",
		`[]`:                            "must be an object",
		`{`:                             "must be JSON",
		oneCase(``):                     `lacks "expect"`,
		oneCase(`"expect": {}`):         `lacks "decision"`,
		oneCase(`"expect": {"decision": "deny", "reson": "x"}`):  `did you mean "reason"`,
		oneCase(`"expect": {"decision": "deny"}, "time": "now"`): "a time such as",
	} {
		if _, err := casesIn(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestACaseBecomesThePluginsInput(t *testing.T) {
	cases, err := casesIn(t, "\uFEFF// saved on Windows\r\n"+`{"version": "1", "config": {"a": 1}, "cases": [
		{"tool": "run", "expect": {"decision": "Allow"}},
		{"tool": "run", "config": {"b": 2}, "upstream": "box", "time": "2027-03-04T05:06:07Z", "handle": {"id": "h"},
		 "grant": {"name": "alice", "labels": {"team": "ml"}}, "expect": {"decision": "ask"}},]}`)
	if err != nil {
		t.Fatal(err)
	}
	in := cases[1].input
	got := rawjson.Encode([]any{cases[0].config, cases[1].config, in.Upstream, in.Time, in.Handle, in.Grant, in.Labels})
	if want := `[{"a":1},{"b":2},"box","2027-03-04T05:06:07Z",{"attributes":{},"id":"h"},"alice",{"team":"ml"}]`; string(got.Canonical()) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestRunNamesEachDifference(t *testing.T) {
	const replace, redact = `{"decision":"allow","arguments":{"a":[1,2],"b":true}}`, `{"decision":"allow","result":{"text":"x"}}`
	replacer, denier := wasmtest.Guest(replace, ""), wasmtest.Guest(`{"decision":"deny","reason":"too big"}`, "")
	redactor := wasmtest.Guest(redact, "", wasmtest.Hook("check_result", wasmtest.Span(0, len(redact))))
	for _, c := range []struct {
		guest         wasmtest.Module
		members, want string
	}{
		{denier, `"expect": {"decision": "deny", "reason": "big"}`, ""},
		{denier, `"expect": {"decision": "deny", "reason": "small"}`, `reason: got "too big", want it to contain "small"`},
		{denier, `"expect": {"decision": "allow"}`, `decision: got deny, want allow; the reason was "too big"`},
		{denier, `"result": {}, "expect": {"decision": "deny"}`, "no result rule"},
		{denier, `"config": {"a": 1}, "expect": {"decision": "deny"}`, "given a config"},
		{wasmtest.Guest("", wasmtest.Unreachable), `"expect": {"decision": "deny"}`, "unreachable"},
		{replacer, `"expect": {"decision": "allow", "arguments": {"b": true, "a": [1, 2]}}`, ""},
		{replacer, `"expect": {"decision": "allow", "arguments": {"a": [1, 3]}}`, "replacement arguments.a[1]: got 2, want 3\nreplacement arguments.b: got true, want none"},
		{replacer, `"expect": {"decision": "allow"}`, `replacement arguments: got {"a":[1,2],"b":true}, want none`},
		{redactor, `"result": {}, "expect": {"decision": "allow", "result": {"text": "x"}}`, ""},
		{redactor, `"result": {}, "expect": {"decision": "allow", "result": {"text": "y"}}`, `replacement result.text: got "x", want "y"`},
	} {
		cases, err := casesIn(t, oneCase(c.members))
		if err != nil {
			t.Fatal(err)
		}
		outcomes, err := Run(t.Context(), plugin.Spec{Name: "rule", Wasm: c.guest.Bytes()}, cases, t.Output())
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(outcomes[0].Differences, "\n"); outcomes[0].Passed != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", c.members, got, c.want)
		}
	}
}
