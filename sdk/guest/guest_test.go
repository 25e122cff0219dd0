package guest_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/sdk/guest"
)

func ExampleRule() {
	check := func(call guest.Call) guest.Verdict {
		gpus, err := call.Arguments.Get("gpus").Int()
		if err != nil {
			return guest.Deny(err.Error())
		}
		if gpus > 1 {
			return guest.Deny("Use one GPU at most.")
		}
		return guest.Allow()
	}
	verdict := check(guest.Call{Arguments: guest.Parse(`{"gpus": "8"}`)})
	fmt.Println(verdict.Decision(), "-", verdict.Reason())
	// Output: deny - gpus must be a number, not a string
}

func TestJudgeReadsTheCall(t *testing.T) {
	var call guest.Call
	guest.Rule(func(c guest.Call) guest.Verdict { call = c; return guest.Allow() }).Judge(`{
		"tool": "run", "arguments": {"a": 1}, "upstream": "u", "grant": {"name": "g", "labels": {"team": "ml"}, "new": 1},
		"time": "2026-01-02T03:04:05.5Z", "handle": {"id": "h", "attributes": {"language": "go"}}, "new": [1]}`)
	a, _ := call.Arguments.Get("a").Int()
	team, _ := call.Grant.Labels.Get("team").Text()
	language, _ := call.Handle.Attributes.Get("language").Text()
	got := fmt.Sprintln(call.Tool, a, call.Upstream, call.Grant.Name, team, call.Time.Format(time.RFC3339Nano), call.Handle.ID, language, call.Result.Missing())
	if want := "run 1 u g ml 2026-01-02T03:04:05.5Z h go true\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestJudgeWritesTheVerdict(t *testing.T) {
	replace := guest.Replace(guest.Parse(`{"a":1}`))
	for _, c := range []struct {
		input   string
		verdict guest.Verdict
		want    string
	}{
		{`{"handle":null}`, guest.Allow(), `{"decision":"allow"}`},
		{`{}`, guest.Verdict{}, `{"decision":"deny","reason":""}`},
		{`{}`, guest.Deny("\"\n\xff"), `{"decision":"deny","reason":"\"\u000a` + "\ufffd" + `"}`},
		{`{}`, guest.Ask("Why?"), `{"decision":"ask","reason":"Why?"}`},
		{`{}`, replace, `{"decision":"allow","arguments":{"a":1}}`},
		{`{"result":{}}`, replace, `{"decision":"allow","result":{"a":1}}`},
		{`{"result":null}`, replace, `{"decision":"allow","result":{"a":1}}`},
		{`{}`, guest.Replace(guest.Value{}), `{"decision":"deny","reason":"the value is missing: it must be an object"}`},
		{`{}`, guest.Replace(guest.Parse(`{`)), `{"decision":"deny","reason":"not valid JSON: \"{\""}`},
	} {
		if got := guest.Rule(func(guest.Call) guest.Verdict { return c.verdict }).Judge(c.input); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestJudgeDeniesMalformedInput(t *testing.T) {
	allow := guest.Rule(func(guest.Call) guest.Verdict { return guest.Allow() })
	for _, input := range []string{``, `[]`, `{`, `{}x`, `{"tool":1}`, `{"time":"noon"}`, `{"handle":{}}`, `{"arguments":{"a":}}`} {
		if got := allow.Judge(input); !strings.HasPrefix(got, `{"decision":"deny"`) {
			t.Errorf("%s: %s", input, got)
		}
	}
}

func TestJudgeReadsEscapedKeys(t *testing.T) {
	var call guest.Call
	guest.Rule(func(c guest.Call) guest.Verdict { call = c; return guest.Allow() }).Judge(
		`{"t\u006fol":"a tool with a long \"name\"","grant":{"n\u0061me":"g"},"handle":{"attributes":{"\u212aind":1},"id":"h"}}`)
	_, lookalike := call.Handle.Attributes.Get("kind").Int()
	_, missing := call.Grant.Labels.Get("team").Text()
	got := fmt.Sprintln(call.Tool, call.Grant.Name, call.Handle.ID, lookalike, missing)
	want := "a tool with a long \"name\" g h handle.attributes has \"\u212aind\", which must be spelt \"kind\" grant.labels.team is missing: it must be a string\n"
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEachText(t *testing.T) {
	for list, want := range map[string]string{
		`null`:               "[] <nil>",
		`[ "a" , "\u0062" ]`: "[a b] <nil>",
		`["a","stop","c"]`:   "[a stop] stopped",
		`["a",1,"c"]`:        "[a] list[1] must be a string, not a number",
		`[null]`:             "[] list[0] is missing: it must be a string",
		`"a"`:                "[] list must be a list, not a string",
		`[],"LIST":[]`:       `[] the value has "LIST", which must be spelt "list"`,
	} {
		var seen []string
		err := guest.Parse(`{"list":` + list + `}`).Get("list").EachText(func(text string) error {
			if seen = append(seen, text); text == "stop" {
				return errors.New("stopped")
			}
			return nil
		})
		if got := fmt.Sprint(seen, " ", err); got != want {
			t.Errorf("%s: got %s, want %s", list, got, want)
		}
	}
}
