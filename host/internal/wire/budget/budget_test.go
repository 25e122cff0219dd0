package budget

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const mib = 1 << 20

func newBudget() *Budget { return New(func() int64 { return 256 * mib }) }

func holding(t *testing.T, b *Budget, owner string, size int64) *Claim {
	t.Helper()
	c := &Claim{Body: Meter{Budget: b, Owner: owner}}
	if err := c.Body.Resize(size); err != nil {
		t.Fatal(err)
	}
	return c
}

func refused(t *testing.T, err error, part string) {
	t.Helper()
	if _, ok := errors.AsType[NoRoom](err); !ok || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want no room because of %q", err, part)
	}
}

func isEmpty(t *testing.T, b *Budget) {
	t.Helper()
	if b.Held() != 0 || len(b.accounts) != 0 {
		t.Errorf("%d bytes and %d accounts are left", b.Held(), len(b.accounts))
	}
}

func TestAnOwnerHoldsHalfAndSmallMessagesPass(t *testing.T) {
	b := newBudget()
	alice := holding(t, b, "alice", 128*mib)
	more := Meter{Budget: b, Owner: "alice"}
	refused(t, more.Resize(Small+1), "this grant's")
	bob := holding(t, b, "bob", 128*mib)
	carol := Meter{Budget: b, Owner: "carol"}
	refused(t, carol.Resize(Small+1), "all grants")
	refused(t, carol.Resize(128*mib+1), "larger than half")
	if err := errors.Join(more.Resize(Small), carol.Resize(Small)); err != nil {
		t.Error(err)
	}
	alice.Keep()
	alice.Release()
	if b.Held() != 256*mib {
		t.Errorf("a claim that is still in use has gone: %d bytes are held", b.Held())
	}
	alice.Release()
	bob.Release()
	if err := alice.Add(holding(t, b, "alice", mib).Body.Take()); err != nil { // a reply that comes too late
		t.Error(err)
	}
	isEmpty(t, b)
}

func TestRunningRequestsLeaveRoomForTheLargestReply(t *testing.T) {
	b := newBudget()
	for range 8 {
		if err := holding(t, b, "alice", 8*mib).Run(); err != nil {
			t.Fatal(err)
		}
	}
	ninth := holding(t, b, "alice", 8*mib)
	refused(t, ninth.Run(), "running requests")
	ninth.Release()
	holding(t, b, "alice", 64*mib)
}

func TestAReplyWaitsWhileClientsReadAndFailsWhenNoneDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, began := newBudget(), time.Now()
		full := holding(t, b, "alice", 128*mib)
		go func() {
			for range 60 {
				time.Sleep(time.Second)
				b.Delivered("alice")
			}
			full.Release()
		}()
		first := Meter{Budget: b, Owner: "alice", Wait: t.Context()}
		if err := first.Resize(128 * mib); err != nil || time.Since(began) != time.Minute {
			t.Fatalf("after %s: %v", time.Since(began), err)
		}
		b.Delivered("alice")
		for range 100 { // only the first of them waits
			next := Meter{Budget: b, Owner: "alice", Wait: t.Context()}
			refused(t, next.Resize(mib), "unread replies")
		}
		if waited := time.Since(began) - time.Minute; waited != timeout {
			t.Errorf("they waited %s, want %s", waited, timeout)
		}
	})
}

func TestAWaitEndsWithItsCall(t *testing.T) {
	b := newBudget()
	holding(t, b, "alice", 128*mib)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := (&Meter{Budget: b, Owner: "alice", Wait: ctx}).Resize(mib); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestPacedRepliesAllArriveInLittleRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget()
		stalled := Meter{Budget: b, Owner: "alice", Wait: t.Context(), Paced: true}
		if err := stalled.Resize(9 * mib); err != nil { // it takes the turn, and never goes on
			t.Fatal(err)
		}
		var readers sync.WaitGroup
		for seed := range uint64(50) {
			readers.Go(func() {
				random := rand.New(rand.NewPCG(1, seed))
				m := Meter{Budget: b, Owner: "alice", Wait: t.Context(), Paced: true}
				defer m.Release()
				for size, whole := int64(0), random.Int64N(20*mib); size < whole; size += 256 << 10 {
					if err := m.Resize(size); err != nil || b.Held() > (9+20+8)*mib {
						t.Errorf("%d bytes are held: %v", b.Held(), err)
						return
					}
					time.Sleep(time.Duration(random.IntN(50)) * time.Millisecond)
				}
			})
		}
		readers.Wait()
		stalled.Release()
		isEmpty(t, b)
	})
}

func TestAReplyFromASharedReaderMovesOrFailsAtOnce(t *testing.T) {
	b := newBudget()
	alice, bob := holding(t, b, "alice", 100*mib), holding(t, b, "bob", 0)
	refused(t, alice.Add(holding(t, b, "reader", 30*mib).Body.Take()), "this grant's")
	if err := errors.Join(bob.Add(holding(t, b, "reader", 30*mib).Body.Take()), bob.Cover(t.Context(), 40*mib)); err != nil || b.Held() != 140*mib {
		t.Errorf("%d bytes are held: %v", b.Held(), err)
	}
	alice.Release()
	bob.Release()
	isEmpty(t, b)
}
