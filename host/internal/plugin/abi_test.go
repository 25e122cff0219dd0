package plugin

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"

	w "github.com/toolgate-mcp/toolgate/host/internal/plugin/wasmtest"
)

func TestVerdicts(t *testing.T) {
	for text, want := range map[string]Verdict{
		` { "decision": "allow", "reason": null } `: {Decision: Allow},
		`{"decision":"deny","reason":"No."}`:        {Reason: "No."},
		`{"decision":"ask"}`:                        {Decision: Ask},
		`{"arguments":{"a": 1},"decision":"allow"}`: {Decision: Allow, Arguments: rawjson.Value(`{"a":1}`)},
	} {
		if got, err := parseVerdict([]byte(text), 0, false); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", text, got, err)
		}
	}
	long := `{"decision":"deny","reason":"` + strings.Repeat("é", 9000) + `"}`
	if got, err := parseVerdict([]byte(long), 0, false); err != nil || len(got.Reason) > maxReason+8 {
		t.Errorf("got a reason of %d bytes, %v", len(got.Reason), err)
	}
}

func TestMalformedVerdicts(t *testing.T) {
	for ofResult, texts := range map[bool][]string{
		false: {
			``, `[]`, `{}`, `{"decision":"Allow"}`, `{"Decision":"allow"}`, `{"decision":"deny","decision":"allow"}`,
			allow + allow, `{"decision":"allow","argument":{}}`, `{"decision":"allow","arguments":[]}`,
			`{"decision":"ask","arguments":{}}`, `{"decision":"allow","result":{}}`, `{"decision":"allow","reason":1}`,
			"{\"decision\":\"allow\",\"reason\":\"\xff\"}",
		},
		true: {`{"decision":"ask"}`, `{"decision":"allow","arguments":{}}`},
	} {
		for _, text := range texts {
			if got, err := parseVerdict([]byte(text), 0, ofResult); err == nil || got.Decision != Deny {
				t.Errorf("%s: got %+v, %v", text, got, err)
			}
		}
	}
}

// echo answers with its input as the replacement under key.
func echo(hook, key string) w.Module {
	prefix := `{"decision":"allow","` + key + `":`
	closeBrace := w.Local(0) + w.Local(1) + w.Add + w.Const('}') + w.Store8
	span := w.Local(1) + "\xad" + w.Span(w.InputAt-len(prefix), len(prefix)+1) + "\x7c" // extend, add
	m := w.Guest(allow, closeBrace+span+w.Return)
	if hook != "check" {
		m = w.Guest(allow, "", w.Hook(hook, closeBrace+span))
	}
	m.Data += strings.Repeat(" ", w.InputAt-len(allow)-len(prefix)) + prefix
	return m
}

func TestInput(t *testing.T) {
	h := newHost(t, Options{})
	in := &Input{Tool: `a"b`, Upstream: "u", Grant: "g", Time: time.Date(2026, 1, 2, 4, 0, 0, 0, time.FixedZone("", 3600))}
	p := load(t, h, specOf(echo("check", "arguments")))
	want := `{"tool":"a\"b","arguments":{},"upstream":"u","grant":{"name":"g","labels":{}},"time":"2026-01-02T03:00:00Z","handle":null}`
	if got := mustAllow(t, p, in).Arguments; string(got) != want || p.ChecksResults() {
		t.Errorf("the guest got %s", got)
	}
	_, err := p.CheckResult(t.Context(), in)
	wantError(t, err, "does not export "+exportCheckResult)

	in.Arguments, in.Handle, in.Result = rawjson.Value(`{"n":1}`), rawjson.Value(`{"id":"s"}`), rawjson.Value(`{"content":[]}`)
	in.Labels = map[string]string{"b": "2", "a": "1"}
	p = load(t, h, specOf(echo("check_result", "result")))
	want = `{"tool":"a\"b","arguments":{"n":1},"upstream":"u","grant":{"name":"g","labels":{"a":"1","b":"2"}},` +
		`"time":"2026-01-02T03:00:00Z","handle":{"id":"s"},"result":{"content":[]}}`
	if v, err := p.CheckResult(t.Context(), in); err != nil || string(v.Result) != want || !p.ChecksResults() {
		t.Errorf("the guest got %s, %v", v.Result, err)
	}
}
