package fair

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestAFloodDelaysAnotherGrantByOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		heavy := New(1)
		flood, stop := context.WithCancel(t.Context())
		defer stop()
		for range 64 {
			go func() {
				if permit := heavy.Take(flood, "flooder", time.Time{}); permit != nil {
					time.Sleep(time.Second)
					heavy.Release(permit)
				}
			}()
		}
		synctest.Wait()
		began := time.Now()
		permit := heavy.Take(t.Context(), "other", time.Time{})
		if waited := time.Since(began); permit == nil || waited != time.Second {
			t.Fatalf("waited %s: %v", waited, permit)
		}
		stop()
		synctest.Wait()
		heavy.Release(permit)
	})
}

func TestAWaitThatEndsLeavesNothingBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(1)
		permit := s.Take(t.Context(), "a", time.Time{})
		for _, grant := range []string{"a", "b"} {
			if s.Take(t.Context(), grant, time.Now().Add(time.Second)) != nil {
				t.Errorf("%s got a second permit", grant)
			}
		}
		if s.Release(permit); len(s.shares) != 0 || len(s.all) != 0 {
			t.Errorf("%d shares and %d permits are left", len(s.shares), len(s.all))
		}
	})
}
