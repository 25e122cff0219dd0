package store

import (
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
)

func TestWritersAreServedInOrderAndHoldUpNoReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, ctx := must(Open(t.TempDir())), t.Context()
		defer s.Close()
		var served, want []string
		var wg sync.WaitGroup
		proceed := make(chan struct{})
		write := func(space, name string) {
			wg.Go(func() {
				err := s.Update(ctx, space, func(Tx) error {
					<-proceed
					served = append(served, name)
					return nil
				})
				if err != nil {
					t.Error(err)
				}
			})
			synctest.Wait()
		}
		for i := range 64 {
			write("handles", fmt.Sprint(i))
			if want = append(want, fmt.Sprint(i)); i == 0 {
				want = append(want, "operator")
			}
		}
		write("grants", "operator")
		equal(t, must(s.Get(ctx, "grants", "k")), []byte(nil))
		close(proceed)
		wg.Wait()
		equal(t, served, want)
	})
}
