package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/sdk/guest"
)

// Fixtures are built from parts, so that no scanner takes them for real credentials.
var (
	filler  = strings.Repeat("A1", 32)
	github  = "gh" + "p_" + filler[:36]
	header  = "-----BEGIN RSA PRIV" + "ATE KEY-----"
	secrets = []string{
		github, "AK" + "IA" + filler[:16], "AI" + "za" + filler[:35], "gl" + "pat-" + filler[:20],
		"sk" + "-ant-api03-" + filler, "sk" + "-" + filler[:48], "toolgate" + "_" + filler,
		"ey" + "J" + filler + ".ey" + "J" + filler + "." + filler,
		header + "\n" + filler + "\n" + strings.Replace(header, "BEGIN", "END", 1),
	}
)

func quoted(text string) string {
	data, _ := json.Marshal(text)
	return string(data)
}

func judge(t *testing.T, arguments string) guest.Verdict {
	t.Helper()
	rule, err := configure(guest.Parse(`{"except":["env"]}`))
	if err != nil {
		t.Fatal(err)
	}
	return rule(guest.Call{Arguments: guest.Parse(arguments)})
}

func TestArgumentsAreRefusedWithoutQuoting(t *testing.T) {
	for _, secret := range secrets {
		s := quoted(secret)
		for _, arguments := range []string{`{"a":` + s + `}`, `{` + s + `:` + s + `}`, `{"a":[{` + s + `:1}]}`,
			`{"a":` + strings.ReplaceAll(s, "A", `\u0041`) + `}`, `{"a":` + quoted(quoted("x\n"+secret)) + `}`,
			`{"a":` + quoted(`C:\`+secret) + `}`, `{"a":` + quoted("\x1b[31m"+secret) + `}`} {
			if v := judge(t, arguments); !strings.Contains(v.Reason(), "looks like") || strings.Contains(v.Reason(), "A1A1") {
				t.Errorf("%s: %s %q", arguments, v.Decision(), v.Reason())
			}
		}
		if v := judge(t, `{"env":[`+s+`]}`); v.Decision() != "allow" {
			t.Errorf("excepted %s: %s", s, v.Reason())
		}
	}
	if judge(t, `{"Env":"x"}`).Decision() != "deny" {
		t.Error("a name that differs by case passed")
	}
}

func TestOrdinaryTextPasses(t *testing.T) {
	for _, text := range []string{"", `\`, `ends in \u00`, header, "task-" + filler, "gh" + "p_short", "xAK" + "IA" + filler[:16],
		"https://example.com:8080/a@b", "ssh://git@example.com", "db://u:${PASSWORD}@h", "db://u:" + marker + "@h"} {
		if v := judge(t, `{"a":`+quoted(text)+`}`); v.Decision() != "allow" {
			t.Errorf("%q: %s", text, v.Reason())
		}
	}
}

func TestResultsKeepEveryOtherByte(t *testing.T) {
	result := func(text string) string {
		inner := strings.ReplaceAll(`{"out":`+quoted("é\n"+text)+`,"n":1}`, "/", `\/`)
		return `{"content":[{"text":` + quoted(inner) + `}],"structuredContent":{"n":1.0e400,"s":["\u00e9\/",` + quoted(text) + `]}}`
	}
	cases := map[string]string{
		"db://u:" + "p@ss@h/x":            "db://u:" + marker + "@h/x",
		"https://" + github + ":" + "x@h": "https://" + marker + "@h",
		header + "\n" + filler + "\nAb":   marker,
	}
	for _, secret := range secrets {
		cases[secret+" and "+secret] = marker + " and " + marker
	}
	for text, want := range cases {
		got, _ := redactResult(guest.Call{Result: guest.Parse(result(text))}).Replacement().JSON()
		if got != result(want) {
			t.Errorf("got  %s\nwant %s", got, result(want))
		}
	}
	if v := redactResult(guest.Call{Result: guest.Parse(result("clean"))}); v.Decision() != "allow" || !v.Replacement().Missing() {
		t.Errorf("a clean result: %+v", v)
	}
}

func TestBadConfigFailsTheLoad(t *testing.T) {
	for _, config := range []string{`{"excepts":["a"]}`, `{"except":"a"}`, `{"except":["args.a"]}`} {
		if _, err := configure(guest.Parse(config)); err == nil {
			t.Errorf("%s loaded", config)
		}
	}
}
