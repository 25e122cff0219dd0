package schema

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestAFloodOfChecksDelaysAnotherOwnerByOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var heavy turns
		flood, stop := context.WithCancel(t.Context())
		defer stop()
		for range 64 {
			go func() {
				if done, err := heavy.take(flood, "flooder"); err == nil {
					time.Sleep(time.Second)
					done()
				}
			}()
		}
		synctest.Wait()
		began := time.Now()
		done, err := heavy.take(t.Context(), "other")
		if waited := time.Since(began); err != nil || waited != time.Second {
			t.Fatalf("waited %s: %v", waited, err)
		}
		stop()
		synctest.Wait()
		done()
	})
}
