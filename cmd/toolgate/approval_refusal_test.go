package main

import "testing"

func TestApprovalRefusalOutlastsTheRuleThatAsked(t *testing.T) {
	t.Parallel()
	g, alice := serveApprovals(t, runNeedsApproval, longHold)
	call := background(t, func() answer { return alice.call("run", `{}`) })
	id := g.awaitWaiting()
	g.write(files{"policy.json": denyExcept(`"run": {}, "secret": {}`)})
	eventually(t, "the new policy applies", func() bool { return alice.call("secret", `{}`).ok() })
	g.run("approval", "deny", id, "--note", "Not this one.").exits(0)
	call().denied("approval_denied", "Not this one.")
	g.forwarded(1)
}
