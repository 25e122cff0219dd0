package policy

import (
	"fmt"
	"strings"
	"testing"
)

// accents writes <C> as a composed é, <D> as a decomposed one, and <E> as a decomposed one with a JSON escape.
var accents = strings.NewReplacer("<C>", "\u00e9", "<D>", "e\u0301", "<E>", `e\u0301`)

func TestTextIsJudgedAsSentAndComposed(t *testing.T) {
	const (
		holds    = "deny_if when ask charge"
		fails    = "require"
		disagree = "require deny_if when approve_if limit"
		fault    = disagree + " after_false"
	)
	for _, c := range [][3]string{
		{`s eq "caf<C>"`, `{"s": "caf<C>"}`, holds},
		{`s eq "caf<C>"`, `{"s": "caf\u00e9"}`, holds},
		{`s eq "caf<C>"`, `{"s": "caf<D>"}`, disagree},
		{`s eq "caf<C>"`, `{"s": "caf<E>"}`, disagree},
		{`s eq "caf<C>"`, `{"s": "th<D>", "other": "caf<D>"}`, fails},
		{`s neq "caf<C>"`, `{"s": "caf<D>"}`, disagree},
		{`s in ["caf<C>"]`, `{"s": "caf<D>"}`, disagree},
		{`s in ["caf<C>","caf<D>"]`, `{"s": "caf<D>"}`, holds},
		{`s not_in ["caf<C>"]`, `{"s": "caf<E>"}`, disagree},
		{`s contains "f<C>"`, `{"s": "a \"caf<D>\" b"}`, disagree},
		{`s contains "cafe"`, `{"s": "caf<D>"}`, disagree},
		{`s contains "caf"`, `{"s": "caf<D>"}`, holds},
		{`s contains "caf<C>"`, `{"s": ["x", "caf<D>"]}`, disagree},
		{`s contains "caf<C>"`, `{"s": "[\"cafe\\u0301\"]"}`, fault},
		{`s contains ";"`, `{"s": "a\u037eb"}`, disagree},
		{`s contains "<C>"`, `{"s": "e` + strings.Repeat(`\u0316`, 40) + `\u0301"}`, disagree},
		{`s eq "KEY"`, `{"s": "\u212aEY"}`, disagree},
		{`s eq "\ud55c"`, `{"s": "\u1112\u1161\u11ab"}`, disagree},
		{`s regex "^caf<C>$"`, `{"s": "caf<D>"}`, disagree},
		{`s regex "^caf"`, `{"s": "caf<D>"}`, holds},
		{`s exists true`, `{"s": "caf<D>"}`, holds},
		{`s eq {"a":["caf<C>"]}`, `{"s": {"a": ["caf<D>"]}}`, disagree},
		{`s eq {"caf<C>":1}`, `{"s": {"caf<D>": 1}}`, fault},
		{`s[*].a eq "caf<C>"`, `{"s": [{"a": "caf<D>"}]}`, disagree},
		{`s[*] eq "caf<C>"`, `{"s": ["caf<D>", "caf<C>"]}`, "require " + holds},

		{`s eq "caf<D>"`, `{"s": "caf<D>"}`, holds},
		{`s eq "caf<E>"`, `{"s": "caf<C>"}`, disagree},
		{`s eq "caf<D>"`, `{"s": "tea"}`, fails},
		{`s eq "\u212a"`, `{"s": "K"}`, disagree},
		{`s not_in ["caf<D>"]`, `{"s": "caf<C>"}`, disagree},
		{`s contains "caf<D>"`, `{"s": "caf<C>s"}`, disagree},
		{`s regex "^(caf<D>|cafes)$"`, `{"s": "caf<C>"}`, disagree},
		{`s regex "^caf[<D>]$"`, `{"s": "caf<C>"}`, disagree},
		{`s regex "[\uf900-\ufaff]"`, `{"s": "\ud55c"}`, fails},
		{`s eq "caf<C>", "default": "caf<D>"`, `{}`, disagree},

		{`caf<C> eq 1`, `{"caf<C>": 1}`, holds},
		{`caf<C> eq 1`, `{"caf<E>": 1}`, fault},
		{`caf<C> eq 1`, `{"caf<C>": 2, "CAF<D>": 1}`, fault},
		{`a.caf<D> exists true`, `{"a": {"caf<C>": 1}}`, fault},
	} {
		condition := strings.Trim(written(accents.Replace(c[0])), "[]")
		if got := effects(t, compile(t, fmt.Sprintf(everywhere, condition, never)), accents.Replace(c[1])); got != c[2] {
			t.Errorf("%s on %s: got %q, want %q", c[0], c[1], got, c[2])
		}
	}
}

func TestOtherFormsOfText(t *testing.T) {
	p := compile(t, accents.Replace(`"default": "allow", "hide": ["cach<C>"], "redact": ["args.cl<C>"], "tools": {
		"d<C>truire": {"action": "deny"},
		"old": {"deny_if": [{"conditions": [{"path": "args.s", "op": "eq", "value": "caf<D>"}]}]},
		"either": {"require": [{"when": [{"path": "args.s", "op": "eq", "value": "caf<C>"}], "conditions": [{"path": "args.n", "op": "lt", "value": 5}]}]}},
		"handles": {"box": {
			"create": [{"tool": "make", "ids": ["args.name"], "weights": {"w": {"default": 1, "when": [{"path": "args.s", "op": "eq", "value": "caf<C>"}]}}}],
			"use": [{"tool": "run", "id": "args.name", "when": [{"path": "args.s", "op": "eq", "value": "caf<C>"}]}]}}`))
	for _, c := range [][3]string{
		{"d<D>truire", `{}`, "not allowed by the policy"},
		{"cach<D>", `{}`, "not allowed by the policy"},
		{"cr<D>er", `{}`, ""},
		{"old", `{"s": "caf<C>"}`, "ask the operator"},
		{"either", `{"s": "caf<D>", "n": 1}`, ""},
		{"either", `{"s": "caf<D>", "n": 9}`, "args.s is not in Unicode's composed form"},
		{"run", `{"s": "caf<D>", "name": "x"}`, "send it in NFC"},
		{"make", `{"s": "caf<D>"}`, "send it in NFC"},
		{"make", `{"name": "caf<D>"}`, "args.name is not in"},
		{"make", `{"name": "caf<C>"}`, ""},
	} {
		sent := call(t, accents.Replace(c[0]), accents.Replace(c[1]))
		d := p.Judge(sent)
		if d == nil {
			_, d = p.Steps(sent)
		}
		if (d == nil) != (c[2] == "") || d != nil && !strings.Contains(d.Reason, c[2]) {
			t.Errorf("%s %s: got %+v, want %q", c[0], c[1], d, c[2])
		}
	}
	if shown := p.Redact(call(t, "", accents.Replace(`{"cl<D>": "hunter2"}`)).Arguments); strings.Contains(string(shown), "hunter2") {
		t.Errorf("redacted to %s", shown)
	}
}

func TestASCIIIsJudgedWithoutAllocating(t *testing.T) {
	p := denyingBut(t, ruleOn("deny_if", accents.Replace(`s eq "caf<C>"; s contains "x"; s in ["y"]`)))
	c := call(t, "run", `{"s": "`+strings.Repeat("plain text ", 1000)+`"}`)
	if allocations := testing.AllocsPerRun(10, func() { p.Judge(c) }); allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
