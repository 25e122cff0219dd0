package approval

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

const expiry = time.Minute

type fixture struct {
	*testing.T
	*Desk
	dir string
	now time.Time
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, dir: t.TempDir(), now: time.Unix(1e9, 0)}
	s, err := store.Open(f.dir)
	f.is(err, nil)
	t.Cleanup(func() { _ = s.Close() })
	f.Desk = &Desk{Store: s, Now: func() time.Time { return f.now }}
	return f
}

func question(grant, arguments string) *Query {
	return &Query{
		Request: Request{Grant: grant, Upstream: "u", Tool: "t", Arguments: rawjson.Value(arguments)},
		GrantID: grant, Exact: rawjson.Value(arguments), Expiry: expiry, MaxPending: 2,
	}
}

func (f *fixture) is(err, want error) {
	f.Helper()
	if !errors.Is(err, want) {
		f.Fatalf("got the error %v, want %v", err, want)
	}
}

// opens asks, and expects a new request.
func (f *fixture) opens(q *Query) (id string) {
	f.Helper()
	r, opened, err := f.Ask(f.Context(), q)
	if err != nil || !opened || r.State != Pending {
		f.Fatalf("got %+v, opened %t, error %v; want a new request", r, opened, err)
	}
	return r.ID
}

func (f *fixture) ask(q *Query) error {
	_, _, err := f.Ask(f.Context(), q)
	return err
}

func (f *fixture) decide(id string, approve bool) error {
	_, err := f.Decide(f.Context(), id, approve, "operator", "")
	return err
}

func (f *fixture) onDisk(text string) (found bool) {
	files, err := os.ReadDir(f.dir)
	f.is(err, nil)
	for _, file := range files {
		data, err := os.ReadFile(filepath.Join(f.dir, file.Name()))
		f.is(err, nil)
		found = found || bytes.Contains(data, []byte(text))
	}
	return found
}

func TestRequestsAndDecisionsExpire(t *testing.T) {
	f, q := newFixture(t), question("g", `{}`)
	id := f.opens(q)
	f.now = f.now.Add(expiry + 1)
	f.is(f.decide(id, true), ErrNotPending)
	for _, approve := range []bool{true, false} {
		f.is(f.decide(f.opens(q), approve), nil)
		f.now = f.now.Add(expiry + 1)
	}
	f.opens(q)
}

func TestCapCountsOneGrantsWaitingRequests(t *testing.T) {
	f := newFixture(t)
	first := f.opens(question("g", `{"n":1}`))
	f.opens(question("g", `{"n":2}`))
	f.is(f.ask(question("g", `{"n":3}`)), ErrTooMany)
	f.is(f.ask(question("g", `{"n":1}`)), nil) // joins
	f.opens(question("g2", `{"n":3}`))
	f.is(f.decide(first, false), nil)
	f.opens(question("g", `{"n":3}`))
	f.now = f.now.Add(expiry + 1)
	f.opens(question("g", `{"n":4}`))
}

func TestApprovalIsUsedOnceAndOnlyForItsArguments(t *testing.T) {
	f, q := newFixture(t), question("g", `{"n":9007199254740993}`)
	id := f.opens(q)
	f.is(f.decide(id, true), nil)
	f.is(f.decide(id, false), ErrNotPending)
	f.opens(question("g", `{"n":9007199254740992}`))
	var used atomic.Int32
	var retries sync.WaitGroup
	for range 8 {
		retries.Go(func() {
			if r, _, err := f.Ask(t.Context(), q); err != nil {
				t.Error(err)
			} else if r.State == Approved {
				used.Add(1)
			}
		})
	}
	retries.Wait()
	if used.Load() != 1 {
		t.Fatalf("the approval was used %d times", used.Load())
	}
	q.Joined = id // a call that waited on it does not pass to the request that a retry has opened
	f.is(f.ask(q), ErrSpent)
}

func TestSweepErasesExpiredArguments(t *testing.T) {
	f := newFixture(t)
	f.opens(question("g", `{"text":"private"}`))
	for _, kept := range []bool{true, false} {
		f.is(f.Sweep(t.Context()), nil)
		if f.onDisk("private") != kept {
			t.Fatalf("arguments on disk: %t, want %t", !kept, kept)
		}
		f.now = f.now.Add(expiry + 1)
	}
}

func TestSweepScrubsAfterAProcessThatDidNot(t *testing.T) {
	f := newFixture(t)
	id := f.opens(question("g", `{"text":"private"}`))
	f.is(f.Store.Update(t.Context(), space, func(tx store.Tx) error { return tx.Delete(argumentsPrefix + id) }), nil)
	f.is(f.Sweep(t.Context()), nil)
	if f.onDisk("private") {
		t.Fatal("erased arguments are still on disk")
	}
}
