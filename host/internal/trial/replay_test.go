package trial

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/rules"
)

func TestReplayCountsLimitsAtTheRecordedTimes(t *testing.T) {
	path := filepath.Join(t.TempDir(), "policy.json")
	text := `{"version": "1", "default": "deny", "tools": {"run": {"limits": [
		{"counter": "cpu", "window": "hour", "max": 1, "increment_from": "args.cpu"},
		{"counter": "calls", "window": "minute", "max": 1}]}},
		"handles": {"box": {"lives_in": "server", "create": [{"tool": "run", "ids": ["result.id"]}]}}}`
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	r, problems := rules.New(new(config.Config), nil).Load(t.Context(), path, diag.Position{})
	if r == nil {
		t.Fatal(problems)
	}
	replay, err := NewReplay(r)
	if err != nil {
		t.Fatal(err)
	}
	defer replay.Close()
	var limited []int64
	for _, second := range []int64{0, 30, 62, 63, 200} {
		change, err := replay.Judge(t.Context(), &audit.Decision{
			Time: time.Unix(1e9+second, 0), Grant: "a", Tool: "run", Decision: audit.Allow, ArgumentNames: []string{"cpu"},
		})
		if err != nil {
			t.Fatal(err)
		}
		if change != nil && change.Now.Rule == "/tools/run/limits/1" {
			limited = append(limited, second)
		}
	}
	if !slices.Equal(limited, []int64{30, 63}) {
		t.Errorf("limited at %v", limited)
	}
	if s := replay.Summary(); s.Undecided != 3 || len(s.Unjudged) != 2 || s.Unjudged[0].Rule != "/handles/box" || s.Unjudged[1].Calls != 5 {
		t.Errorf("summary: %+v", s)
	}
}
