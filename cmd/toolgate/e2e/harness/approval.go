package harness

import (
	"encoding/json"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
)

const (
	RunNeedsApproval = `"run": {"action": "require_approval"}, "other": {}`
	BriefHold        = `hold = "50ms"`
	LongHold         = `hold = "80s"`
)

type WaitingCall struct {
	ID, Grant, Tool string
	Arguments       json.RawMessage
}

func (g *Gateway) WaitingCalls() (calls []WaitingCall) {
	g.T.Helper()
	g.Run("approval", "list", "--json").Decode(&calls)
	return calls
}

// AwaitWaiting returns the id of the one request, once there is one.
func (g *Gateway) AwaitWaiting() string {
	g.T.Helper()
	var calls []WaitingCall
	Eventually(g.T, "a call waits", func() bool { calls = g.WaitingCalls(); return len(calls) > 0 })
	assert.Equal(g.T, "waiting calls", len(calls), 1)
	return calls[0].ID
}

func (g *Gateway) Approve(id string) {
	g.T.Helper()
	g.Run("approval", "approve", id).Exits(0)
}

// Pending asserts approval_pending, and returns the request's id.
func (a Answer) Pending() string {
	a.T.Helper()
	var result struct {
		Meta map[string]struct {
			ID string `json:"approval_id"`
		} `json:"_meta"`
	}
	_ = json.Unmarshal(a.Denied("approval_pending").Result, &result) // other members of _meta have other shapes
	id := result.Meta["toolgate/decision"].ID
	a.Expect(id != "", "an approval_id", "", nil)
	return id
}

func EachClientEra(t *testing.T, test func(t *testing.T, revision string)) {
	for _, revision := range []string{LegacyRevision, EraModern} {
		t.Run(revision, func(t *testing.T) {
			t.Parallel()
			test(t, revision)
		})
	}
}
