package gate

import (
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

func TestACreateOverItsLimitWritesNothing(t *testing.T) {
	p, problems := policy.Parse("p.json", []byte(`{"version": "1", "default": "deny", "tools": {"make": {"rate_limit": "1/hour"}},
		"handles": {"box": {"create": [{"tool": "make", "ids": ["args.name"]}]}}}`))
	s, err := store.Scratch()
	if p == nil || err != nil {
		t.Fatal(problems, err)
	}
	defer s.Close()
	m := &machine{store: s, target: &Target{Rules: &Rules{Policy: p}}, now: time.Now()}
	m.open()
	create := func(name string, want policy.Code, writes bool) {
		t.Helper()
		before, _ := s.Version(t.Context(), "handles")
		var got policy.Code
		if _, denial := m.gate.Admit(t.Context(), m.evaluate(t.Context(), attempt{grant: "a", tool: "make", name: name})); denial != nil {
			got = denial.Code
		}
		if after, _ := s.Version(t.Context(), "handles"); got != want || (after != before) != writes {
			t.Errorf("%s: got %q, want %q; wrote: %v", name, got, want, after != before)
		}
	}
	create("first", "", true)
	create("second", policy.RateLimited, false)
	create("first", policy.ArgumentDenied, false) // handles still come before limits

	m.now = m.now.Add(2 * time.Hour)
	create("as the quota returns", "", true)
	create("after that", policy.RateLimited, false)
}
