package policy_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func TestLoopingCreatesLoseNoSandboxAndHoldUpNoRevocation(t *testing.T) {
	t.Parallel()
	g := harness.Serve(t, harness.Setup{Policy: strings.Replace(harness.BoxPolicy("server"), `, "caps": [{"max": 1}]`, "", 1)})
	var attempts atomic.Int64
	var agents sync.WaitGroup
	for range 16 {
		alice := g.As("alice").HTTP1()
		agents.Go(func() {
			for {
				a := alice.Call("make", fmt.Sprintf(`{"name":"box%d"}`, attempts.Add(1)))
				if !a.OK() && !strings.Contains(a.String(), "capacity_reached") {
					return
				}
			}
		})
	}
	harness.Eventually(t, "the grant loops at its cap", func() bool { return attempts.Load() > 1200 })
	g.Run("grant", "revoke", "alice").Exits(0)
	agents.Wait()
	live := 0
	for _, h := range g.Handles() {
		if h.State == "live" {
			live++
		}
	}
	assert.Equal(t, "sandboxes made", len(g.Upstream.Calls()), 1000)
	assert.Equal(t, "sandboxes recorded", live, 1000)
}
