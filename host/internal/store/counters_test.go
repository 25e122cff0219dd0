package store_test

import (
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/limit"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

func TestALostReplyIsNotCountedTwice(t *testing.T) {
	cfg, dropNext := store.LossyStore(t)
	state, err := limit.OpenState(cfg)
	if err != nil {
		t.Fatal(err)
	}
	defer state.Close()
	c, ctx, one := state.Counters, t.Context(), []limit.Charge{{Key: "a", Window: time.Minute, Max: 3, Amount: 1}}
	expect := func(want int64, err error) {
		t.Helper()
		used, usageErr := c.Usage(ctx, one)
		if err != nil || usageErr != nil || used[0] != want || dropNext.Load() {
			t.Fatalf("used %v, want %d: %v, %v", used, want, err, usageErr)
		}
	}
	var last limit.Reservation
	for i := range int64(3) {
		dropNext.Store(i == 2) // by now the script is loaded, so the reply that is dropped is a real one
		last, _, err = c.Reserve(ctx, one)
		expect(i+1, err)
	}
	dropNext.Store(true)
	expect(2, c.Refund(ctx, last))
}
