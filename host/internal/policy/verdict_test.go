package policy

import "testing"

func TestVerdict(t *testing.T) {
	p, problems := Parse("p.json", []byte(`{"version": "1", "default": "allow", "tools": {
		"a/b": {}, "checked": {"validate_arguments": true},
		"never": {"deny_if": [{"conditions": []}]}, "asks": {"approve_if": [{"conditions": []}]}},
		"handles": {"box": {"create": [{"tool": "make", "ids": ["result.id"]}]}}}`))
	if p == nil {
		t.Fatal(problems)
	}
	for tool, want := range map[string]string{
		"a/b": "allow /tools/a~1b", "other": "allow /default", "checked": "conditional /tools/checked", "make": "conditional /default",
		"never": "deny /tools/never/deny_if/0", "asks": "require_approval /tools/asks/approve_if/0",
	} {
		if verdict, rule := p.Verdict(tool); verdict+" "+rule != want {
			t.Errorf("%s: got %s %s, want %s", tool, verdict, rule, want)
		}
	}
}
