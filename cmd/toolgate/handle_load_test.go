package main

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

func TestLoopingCreatesLoseNoSandboxAndHoldUpNoRevocation(t *testing.T) {
	t.Parallel()
	g := serve(t, setup{policy: strings.Replace(boxPolicy("server"), `, "caps": [{"max": 1}]`, "", 1)})
	var attempts atomic.Int64
	var agents sync.WaitGroup
	for range 16 {
		alice := g.as("alice").http1()
		agents.Go(func() {
			for {
				a := alice.call("make", fmt.Sprintf(`{"name":"box%d"}`, attempts.Add(1)))
				if !a.ok() && !strings.Contains(a.String(), "capacity_reached") {
					return
				}
			}
		})
	}
	eventually(t, "the grant loops at its cap", func() bool { return attempts.Load() > 1200 })
	g.run("grant", "revoke", "alice").exits(0)
	agents.Wait()
	live := 0
	for _, h := range g.handles() {
		if h.State == "live" {
			live++
		}
	}
	equal(t, "sandboxes made", len(g.upstream.calls()), 1000)
	equal(t, "sandboxes recorded", live, 1000)
}
