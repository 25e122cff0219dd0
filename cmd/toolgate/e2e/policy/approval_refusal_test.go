package policy_test

import (
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func TestApprovalRefusalOutlastsTheRuleThatAsked(t *testing.T) {
	t.Parallel()
	g, alice := serveApprovals(t, harness.RunNeedsApproval, harness.LongHold)
	call := harness.Background(t, func() harness.Answer { return alice.Call("run", `{}`) })
	id := g.AwaitWaiting()
	g.Write(harness.Files{"policy.json": harness.DenyExcept(`"run": {}, "secret": {}`)})
	harness.Eventually(t, "the new policy applies", func() bool { return alice.Call("secret", `{}`).OK() })
	g.Run("approval", "deny", id, "--note", "Not this one.").Exits(0)
	call().Denied("approval_denied", "Not this one.")
	g.Forwarded(1)
}
