package audit

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("error = %v, want one with %q", err, part)
	}
}

func open(t testing.TB, dir string, options Options) *Log {
	t.Helper()
	l, err := Open(dir, options)
	check(t, err)
	t.Cleanup(func() { l.Close() })
	return l
}

func read(t testing.TB, dir string) *Reader {
	t.Helper()
	r, err := OpenReader(dir)
	check(t, err)
	t.Cleanup(r.Close)
	return r
}

func verify(t *testing.T, dir string) Proof {
	t.Helper()
	proof, err := read(t, dir).Verify("")
	check(t, err)
	return proof
}

func call(n int) *Decision {
	return &Decision{
		Grant: fmt.Sprint("grant", n%3), Upstream: "sandbox", Tool: fmt.Sprint("tool", n), Decision: Allow,
		Client: "127.0.0.1:50000", ArgumentNames: []string{"session", "packages"}, Labels: map[string]string{"team": "ml"},
	}
}

func fill(t testing.TB, l *Log, count int) (decisions []*Decision) {
	t.Helper()
	for n := range count {
		decisions = append(decisions, call(n))
		check(t, l.Decide(decisions[n]))
	}
	return decisions
}

func all(t *testing.T, dir string, filter Filter) (decisions []*Decision) {
	t.Helper()
	check(t, read(t, dir).Each(filter, func(d *Decision) error {
		decisions = append(decisions, d)
		return nil
	}))
	return decisions
}

func edit(t *testing.T, path string, change func(string) string) {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	check(t, os.WriteFile(path, []byte(change(string(data))), 0o600))
}

func TestEveryFieldComesBack(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, Options{})
	d := &Decision{
		Grant: "g", Upstream: "u", Tool: "t\n\"\x00é", Decision: Allow, Code: "c", Rule: "/r", Reason: "why", WouldDeny: "w",
		RuleAt: "p.json:1:2", PolicyHash: "h", Session: "s", Client: "a", ApprovalID: "ap", ArgumentNames: []string{"a", "b"},
		Method: "resources/read", Resumes: true, Count: 7,
		Arguments: rawjson.Value(`{"n":12345678901234567890}`), Labels: map[string]string{"b": "2", "a": "1"},
	}
	check(t, l.Decide(d))
	check(t, l.Note(&Act{Time: time.Now(), Actor: "root", Action: "grant.create"}))
	o := &Outcome{Decision: d.ID, Status: "withheld", Code: "c", Rule: "/r", Reason: "why", Redacted: []string{"secret-guard"}, Latency: 1500 * time.Microsecond}
	check(t, l.Conclude(o))
	o.Microseconds = 1500
	decision, outcome, err := read(t, dir).Find(d.ID)
	check(t, err)
	if !reflect.DeepEqual(decision, d) || !reflect.DeepEqual(outcome, o) {
		t.Errorf("read %+v and %+v\nwrote %+v and %+v", decision, outcome, d, o)
	}
	for _, path := range []string{keyPath(dir), segmentPath(dir, 1)} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("%s is not private: %v, %v", path, info, err)
		}
	}
}

func TestOneWriter(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, Options{})
	if _, err := Open(dir, Options{}); !errors.Is(err, ErrLocked) {
		t.Fatalf("second Open = %v", err)
	}
	check(t, l.Close())
	wantError(t, l.Decide(call(0)), "closed")
	open(t, dir, Options{})
}

func TestACrashAtAnyByteIsRepaired(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, Options{})
	fill(t, l, 2)
	check(t, l.Close())
	whole, err := os.ReadFile(segmentPath(dir, 1))
	check(t, err)
	for cut := 0; cut < len(whole); cut += 41 {
		check(t, os.WriteFile(segmentPath(dir, 1), whole[:cut], 0o600))
		l := open(t, dir, Options{})
		fill(t, l, 1)
		check(t, l.Close())
		verify(t, dir)
		if got, want := len(all(t, dir, Filter{})), max(1, strings.Count(string(whole[:cut]), "\n")); got != want {
			t.Fatalf("cut at %d: %d decisions, want %d", cut, got, want)
		}
	}
}

func TestOpenRefusesWhatItCannotContinue(t *testing.T) {
	for want, damage := range map[string]func(dir string){
		"key cannot be read": func(dir string) { check(t, os.Remove(keyPath(dir))) },
		"another key":        func(dir string) { _, err := createKey(dir); check(t, err) },
		"upgrade toolgate": func(dir string) {
			edit(t, segmentPath(dir, 1), strings.NewReplacer(`"version":1`, `"version":3`).Replace)
		},
	} {
		dir := t.TempDir()
		check(t, open(t, dir, Options{}).Close())
		damage(dir)
		_, err := Open(dir, Options{})
		wantError(t, err, want)
	}
}

// A limit on file size gives the short write and the error that a full disk does.
func TestAFullDiskLeavesNothingAndRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		l := open(t, dir, Options{MaxSize: 1 << 30})
		fill(t, l, 3000)
		size := read(t, dir).segments[0].size
		var limit syscall.Rlimit
		check(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
		check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: uint64(size) + 50, Max: limit.Max}))
		refusal := l.Decide(call(0))
		time.Sleep(time.Second)
		synctest.Wait()
		standing, during := l.Err(), read(t, dir).segments[0]
		check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))
		if refusal == nil || standing == nil || during.size != size || during.torn != 0 {
			t.Fatalf("Decide = %v, Err = %v, %d+%d bytes of %d", refusal, standing, during.size, during.torn, size)
		}
		time.Sleep(time.Second)
		check(t, l.Err())
		fill(t, l, 1)
		if got := verify(t, dir).Records; got != 3003 {
			t.Errorf("%d records, want a header, 3001 decisions and the note of recovery", got)
		}
	})
}

func TestSizeIsBoundedWhileOthersRead(t *testing.T) {
	const bound = 256 << 10
	dir := t.TempDir()
	l := open(t, dir, Options{MaxSize: bound})
	var writers sync.WaitGroup
	for range 4 {
		writers.Go(func() {
			for n := range 1000 {
				if err := l.Decide(call(n)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for range 10 {
		verify(t, dir)
	}
	writers.Wait()
	check(t, l.Close())
	var total int64
	for _, s := range read(t, dir).segments {
		total += s.size
	}
	if total > bound || total < bound*3/4 || verify(t, dir).Pruned == 0 {
		t.Errorf("%d bytes are kept of %d", total, bound)
	}
}

func TestAnIdleLogIsPrunedByAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		fill(t, open(t, dir, Options{MaxAge: time.Minute}), 5)
		time.Sleep(59 * time.Second)
		young := len(all(t, dir, Filter{}))
		time.Sleep(6 * time.Second)
		synctest.Wait()
		if old := len(all(t, dir, Filter{})); young != 5 || old != 0 || verify(t, dir).Pruned != 1 {
			t.Errorf("%d decisions before their age and %d after", young, old)
		}
	})
}

func TestAnAbsurdClockPrunesNothing(t *testing.T) {
	for _, years := range []int{70, -30} {
		synctest.Test(t, func(t *testing.T) {
			dir := t.TempDir()
			run := func(years int, length time.Duration) int {
				l := open(t, dir, Options{MaxAge: time.Minute, Now: func() time.Time { return time.Now().AddDate(years, 0, 0) }})
				fill(t, l, 1)
				time.Sleep(length)
				check(t, l.Close())
				return len(all(t, dir, Filter{}))
			}
			run(0, 5*time.Second)
			run(years, 5*time.Second)
			if young, old := run(0, 5*time.Second), run(0, 2*time.Minute); young != 3 || old != 0 {
				t.Errorf("a clock %d years off: %d of 3 decisions are kept, and %d past their age", years, young, old)
			}
		})
	}
}

func TestRecordsThatShareAWriteEachGetTheirOwnAnswer(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, Options{MaxSize: 1 << 20})
	var callers sync.WaitGroup
	decisions := make([]*Decision, 500) // several segments' worth
	l.mu.Lock()
	for n := range decisions {
		decisions[n] = call(n)
		callers.Go(func() {
			if err := l.Decide(decisions[n]); err != nil {
				t.Error(err)
			}
		})
	}
	l.mu.Unlock()
	callers.Wait()
	r := read(t, dir)
	for _, d := range decisions {
		if found, _, err := r.Find(d.ID); err != nil || !reflect.DeepEqual(found, d) {
			t.Fatalf("decision %s came back as %+v, %v", d.ID, found, err)
		}
	}
	for _, s := range r.segments {
		if s.size > l.segmentSize() {
			t.Errorf("a segment has %d bytes, past %d", s.size, l.segmentSize())
		}
	}
	if got, want := verify(t, dir).Records, len(decisions)+len(r.segments); int(got) != want || len(r.segments) < 2 {
		t.Errorf("%d records in %d segments, want %d in several", got, len(r.segments), want)
	}
}

func TestRemovingTheOpenSegmentLosesNoLaterRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		l := open(t, dir, Options{})
		check(t, os.RemoveAll(logDir(dir)))
		time.Sleep(time.Second)
		r := fill(t, l, 1)[0]
		_, _, err := read(t, dir).Find(r.ID)
		check(t, err)
		_, err = read(t, dir).Verify("")
		wantError(t, err, "not by pruning")
	})
}

func BenchmarkAppend(b *testing.B) {
	d := call(0)
	b.Run("decision", func(b *testing.B) {
		l := open(b, b.TempDir(), Options{MaxSize: 1 << 30})
		for b.Loop() {
			check(b, l.Decide(d))
		}
	})
	b.Run("bare write", func(b *testing.B) {
		file, err := os.Create(b.TempDir() + "/file")
		check(b, err)
		defer file.Close()
		line := make([]byte, typeStart+len(d.appendFields(nil))+sealLength)
		for b.Loop() {
			_, err := file.Write(line)
			check(b, err)
		}
	})
}
