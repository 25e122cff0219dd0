package audit

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func countLines(r *Reader) *int {
	lines := new(int)
	r.Step = func() { *lines++ }
	return lines
}

func TestUntilBisectsEvenAfterTheClockWasSetBack(t *testing.T) {
	dir, start := t.TempDir(), time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	var seconds atomic.Int64
	l := open(t, dir, Options{Now: func() time.Time { return start.Add(time.Duration(seconds.Load()) * time.Second) }})
	for n := range 10_000 {
		seconds.Store(int64(n % 5000))
		check(t, l.Decide(call(n)))
	}
	r, filter := read(t, dir), Filter{Until: start.Add(100 * time.Second)}
	lines := countLines(r)
	found, err := Decisions(filter).Latest(r, 1000)
	if err != nil || len(found) != 200 || len(all(t, dir, filter)) != 200 || *lines > 1000 {
		t.Errorf("found %d in %d lines: %v", len(found), *lines, err)
	}
}

func TestFindLooksForAnOutcomeOnlyWhileOneCanCome(t *testing.T) {
	dir, options := t.TempDir(), Options{MaxSize: 1 << 20}
	synctest.Test(t, func(t *testing.T) {
		l := open(t, dir, options)
		lost := fill(t, l, 1)[0]
		check(t, l.Close())
		time.Sleep(time.Second)
		l = open(t, dir, options)
		slow := fill(t, l, 1000)[0]
		check(t, l.Conclude(&Outcome{Decision: slow.ID, Status: "ok"}))
		r := read(t, dir)
		lines := countLines(r)
		if _, outcome, err := r.Find(lost.ID); err != nil || outcome != nil || *lines > 300 {
			t.Errorf("the lost call has outcome %v after %d lines: %v", outcome, *lines, err)
		}
		if _, outcome, err := r.Find(slow.ID); err != nil || outcome == nil {
			t.Errorf("the slow call has no outcome: %v", err)
		}
	})
}

func TestOnlyCallsThatWillGetAnOutcomeAreTracked(t *testing.T) {
	l := open(t, t.TempDir(), Options{})
	ended, running := &Decision{Decision: Allow}, &Decision{Decision: Allow}
	for _, d := range []*Decision{ended, running, {Decision: Deny}, {Decision: Allow, Resumes: true}} {
		check(t, l.Decide(d))
	}
	check(t, l.Conclude(&Outcome{Decision: ended.ID, Status: "ok"}))
	if _, tracked := l.running.calls[id([]byte(running.ID))]; !tracked || len(l.running.calls) != 1 {
		t.Errorf("%d calls are tracked, want the running one", len(l.running.calls))
	}
}

func TestOpenWaitsForABriefWriter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		brief := open(t, dir, Options{Brief: true})
		time.AfterFunc(time.Second, func() { brief.Close() })
		open(t, dir, Options{})
		if _, err := Open(dir, Options{Brief: true}); !errors.Is(err, ErrLocked) {
			t.Errorf("opening beside a gateway: %v", err)
		}
	})
}

func TestAFollowerSeesWhatPruningKeptOnceAndHearsOfTheRest(t *testing.T) {
	dir, now := t.TempDir(), time.Now()
	l := open(t, dir, Options{MaxSize: testBound, Now: func() time.Time { return now }}) // every stamp is the same
	decide(t, l, "alice", 0)
	from := read(t, dir).End()
	want := decide(t, l, "alice", 0)
	flood(t, l, "bob", 2*testBound)
	var got []string
	err := After(read(t, dir), from, Decisions(Filter{Grant: "alice"}), func(d *Decision) error {
		got = append(got, d.ID)
		return nil
	})
	if !errors.Is(err, ErrOvertaken) || len(got) != 1 || got[0] != want.ID {
		t.Errorf("got %v and %v, want %s", got, err, want.ID)
	}
}
