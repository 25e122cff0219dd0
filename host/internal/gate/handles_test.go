package gate

import (
	"log/slog"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/handle"
	"github.com/toolgate-mcp/toolgate/host/internal/limit"
	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/rules"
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
	now, between := time.Now(), func() {}
	g := &Gate{
		Counters: limit.Scratch(func() time.Time { return now }),
		Handles:  &handle.Registry{Store: s, Now: func() time.Time { between(); return now }},
		Log:      slog.New(slog.DiscardHandler), Now: time.Now,
	}
	create := func(name string, want policy.Code, writes bool) {
		t.Helper()
		before, _ := s.Version(t.Context(), "handles")
		call := g.begin(&Call{
			Tool: "make", Arguments: rawjson.Empty.With("name", rawjson.Quote(name)),
			Grant: &grant.Grant{ID: "a"}, Rules: &rules.Rules{Policy: p},
		})
		var got policy.Code
		if r := call.admit(t.Context()); r != nil {
			got = r.Code
		}
		if after, _ := s.Version(t.Context(), "handles"); got != want || (after != before) != writes {
			t.Errorf("%s: got %q, want %q; wrote: %v", name, got, want, after != before)
		}
	}
	create("first", "", true)
	create("second", policy.RateLimited, false)
	create("first", policy.ArgumentDenied, false) // handles still come before limits

	later := now.Add(2 * time.Hour)
	between = func() { now = later }
	create("as the quota returns", "", true)
	create("after that", policy.RateLimited, false)
}
