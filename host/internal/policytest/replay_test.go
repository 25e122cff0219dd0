package policytest

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/gateway"
)

func replayUnder(t *testing.T, text string) *Replay {
	t.Helper()
	path := filepath.Join(t.TempDir(), "policy.json")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	r, problems := gateway.NewSnapshot(new(config.Config), nil).Load(t.Context(), path, diag.Position{})
	if r == nil {
		t.Fatal(problems)
	}
	replay, err := NewReplay(r)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(replay.Close)
	return replay
}

func TestReplayCountsLimitsAtTheRecordedTimes(t *testing.T) {
	replay := replayUnder(t, `{"version": "1", "default": "deny", "tools": {"run": {"limits": [
		{"counter": "cpu", "window": "hour", "max": 1, "increment_from": "args.cpu"},
		{"counter": "calls", "window": "minute", "max": 1}]}},
		"handles": {"box": {"lives_in": "server", "create": [{"tool": "run", "ids": ["result.id"]}]}}}`)
	var limited []int64
	for _, second := range []int64{0, 30, 62, 63, 200} {
		change := replay.Judge(t.Context(), &audit.Decision{
			Time: time.Unix(1e9+second, 0), Grant: "a", Tool: "run", Decision: audit.Allow, ArgumentNames: []string{"cpu"},
		})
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

func TestReplayKeepsWhatPeopleAnswered(t *testing.T) {
	replay := replayUnder(t, `{"version": "1", "default": "allow", "tools": {"run": {"action": "require_approval", "rate_limit": "2/hour"}}}`)
	for i, c := range []struct{ tool, decision, code, approval, changesTo string }{
		{"run", audit.Deny, "approval_pending", "a-1", ""},
		{"run", audit.Allow, "", "a-1", ""},
		{"run", audit.Deny, "approval_denied", "a-2", ""},
		{"run", audit.Deny, "capacity_reached", "", ""},
		{"run", audit.Allow, "", "", "approval_pending"},
		{"other", audit.Deny, "approval_denied", "a-3", audit.Allow},
		{"run", audit.Allow, "", "a-4", ""},
		{"run", audit.Deny, "rate_limited", "", ""},
	} {
		change := replay.Judge(t.Context(), &audit.Decision{
			Time: time.Unix(1e9, 0), Grant: "a", Tool: c.tool, Decision: c.decision, Code: c.code, Rule: "/tools/run/action", ApprovalID: c.approval,
		})
		if cmp.Or(change, new(Change)).Now.Code != c.changesTo {
			t.Errorf("call %d: %+v", i, change)
		}
	}
}

func TestReplayChargesNeitherRetriesNorOtherRequests(t *testing.T) {
	replay := replayUnder(t, `{"version": "1", "default": "deny", "tools": {"run": {"rate_limit": "1/hour"}}}`)
	for _, d := range []audit.Decision{{Method: "prompts/get"}, {Count: 2}, {}, {Resumes: true, Reason: "Any text."}} {
		d.Time, d.Grant, d.Tool, d.Decision = time.Unix(1e9, 0), "a", "run", audit.Allow
		if change := replay.Judge(t.Context(), &d); change != nil {
			t.Errorf("%+v: %+v", d, change)
		}
	}
	if calls := replay.Summary().Calls; calls != 2 {
		t.Errorf("%d calls were replayed", calls)
	}
}
