package audit

import (
	"bytes"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

const testBound = 1 << 20 // the least that can be configured

func decide(t testing.TB, l *Log, grant string, padding int) *Decision {
	d := &Decision{Grant: grant, Tool: "run", Decision: Deny, Reason: strings.Repeat("x", padding)}
	check(t, l.Decide(d))
	return d
}

func flood(t testing.TB, l *Log, grant string, size int) {
	for range size / maxReason {
		decide(t, l, grant, maxReason-256)
	}
}

func files(t *testing.T, dir string) map[string]string {
	paths, err := filepath.Glob(filepath.Join(logDir(dir), "*.jsonl"))
	check(t, err)
	texts := map[string]string{}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		check(t, err)
		texts[path] = string(data)
	}
	return texts
}

// usage counts the draft and the reserve too.
func usage(dir string) (size int64, count int) {
	entries, _ := os.ReadDir(logDir(dir))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			size += info.Size()
		}
	}
	return size, len(entries)
}

func actsOf(t *testing.T, dir, action string) []*NotedAct {
	found, err := Acts(Filter{}).Latest(read(t, dir), 100_000)
	check(t, err)
	return slices.DeleteFunc(found, func(a *NotedAct) bool { return a.Action != action })
}

// Small grants and acts are spread among the records of floods, with outcomes that come late, across restarts.
func TestPruningKeepsWhatItPromises(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				dir := t.TempDir()
				w := workload{t: t, random: rand.New(rand.NewPCG(seed, 13)), floods: []int{1, 3, 8, 40}[seed]}
				for range 3 {
					l := open(t, dir, Options{MaxSize: testBound, MaxAge: 90 * 24 * time.Hour})
					for range 1500 {
						w.step(l)
					}
					w.conclude(l, 0)
					synctest.Wait()
					check(t, l.Close())
					w.check(dir)
				}
				if verify(t, dir).Gaps == 0 {
					t.Error("nothing was pruned")
				}
			})
		})
	}
}

type workload struct {
	t       *testing.T
	random  *rand.Rand
	floods  int
	running []*Decision
	small   []*Decision
	acts    int
}

func (w *workload) step(l *Log) {
	time.Sleep(time.Duration(w.random.IntN(2000)) * time.Microsecond)
	d := &Decision{Grant: fmt.Sprint("flood", w.random.IntN(w.floods)), Decision: []string{Allow, Deny}[w.random.IntN(2)]}
	switch n := w.random.IntN(100); {
	case n < 6:
		check(w.t, l.Note(&Act{Actor: "a", Action: "b"}))
		w.acts++
		return
	case n < 27:
		d.Grant, w.small = fmt.Sprint("small", len(w.small)%70), append(w.small, d)
	case n == 99 && w.random.IntN(10) == 0:
		d.Arguments = rawjson.Quote(strings.Repeat("a", maxArguments-2))
	default:
		d.Reason = strings.Repeat("x", w.random.IntN(maxReason))
	}
	check(w.t, l.Decide(d))
	if d.Decision == Allow {
		w.running = append(w.running, d)
	}
	w.conclude(l, 20)
}

func (w *workload) conclude(l *Log, leave int) {
	for len(w.running) > leave {
		i := w.random.IntN(len(w.running))
		check(w.t, l.Conclude(&Outcome{Decision: w.running[i].ID, Status: "ok"}))
		w.running = slices.Delete(w.running, i, i+1)
	}
}

func (w *workload) check(dir string) {
	t := w.t
	verify(t, dir)
	if size, count := usage(dir); size > testBound || count > 2*sizeParts {
		t.Errorf("%d bytes in %d files", size, count)
	}
	if got := len(actsOf(t, dir, "b")); got != w.acts {
		t.Errorf("%d of %d acts are left", got, w.acts)
	}
	kept, concluded := map[string]bool{}, map[string]bool{}
	for _, text := range files(t, dir) {
		for _, rest := range strings.Split(text, `"decision_id":"`)[1:] {
			concluded[rest[:idLength]] = true
		}
	}
	for _, d := range all(t, dir, Filter{}) {
		if kept[d.ID] = true; d.Decision == Allow && !concluded[d.ID] {
			t.Fatalf("a decision of %s lost its outcome", d.Grant)
		}
	}
	r := read(t, dir)
	for i, d := range w.small {
		if !kept[d.ID] {
			t.Fatalf("a decision of %s was pruned", d.Grant)
		}
		if i%50 > 0 {
			continue
		}
		_, outcome, err := r.Find(d.ID)
		found, _ := Decisions(Filter{Grant: d.Grant, Since: d.Time, Until: d.Time.Add(time.Microsecond)}).Latest(r, 1)
		if err != nil || (outcome != nil) != (d.Decision == Allow) || len(found) != 1 || r.Damaged() > 0 {
			t.Fatalf("%+v has the outcome %v, is listed as %v: %v", d, outcome, found, err)
		}
	}
}

// The shortest records, each between two that go, cost the most in gaps.
func TestHalfTheLogStaysWithAGapBesideEveryRecord(t *testing.T) {
	dir := t.TempDir()
	l, act := open(t, dir, Options{MaxSize: testBound}), &Act{Action: "b"}
	count := (testBound/2 - 4*pruneActSize) / (frameSize + len(act.appendFields(nil)))
	for range count {
		check(t, l.Note(act))
		decide(t, l, "bob", 0)
	}
	flood(t, l, "bob", testBound)
	check(t, l.Close())
	if got := len(actsOf(t, dir, "b")); got != count || verify(t, dir).Gaps < int64(count) {
		t.Errorf("%d of %d acts are left", got, count)
	}
}

func TestAMiddlingGrantLosesNothingToALargerOne(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, Options{MaxSize: testBound})
	flood(t, l, "alice", testBound/4)
	want := len(all(t, dir, Filter{}))
	flood(t, l, "", 2*testBound)
	if got, pruned := len(all(t, dir, Filter{Grant: "alice"})), l.Pruned(); got != want || len(pruned.Grants) != 1 || pruned.Grants[0].Grant != "" {
		t.Errorf("%d of %d are left: %+v", got, want, pruned)
	}
}

func TestTheBoundHoldsWhoeverFloods(t *testing.T) {
	for name, write := range map[string]func(l *Log, n int) error{
		"one grant": func(l *Log, _ int) error { return l.Decide(&Decision{Grant: "bob", Reason: strings.Repeat("x", 500)}) },
		"all new":   func(l *Log, n int) error { return l.Decide(&Decision{Grant: fmt.Sprint(n)}) },
		"acts":      func(l *Log, _ int) error { return l.Note(&Act{Action: "a", Detail: strings.Repeat("x", 200)}) },
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			l := open(t, dir, Options{MaxSize: testBound})
			check(t, l.Note(&Act{Action: "first"}))
			var writers sync.WaitGroup
			for writer := range 8 {
				writers.Go(func() {
					for n := range 1200 {
						if err := write(l, writer<<20+n); err != nil {
							t.Error(err)
						}
						if n%20 > 0 {
							continue
						}
						l.mu.Lock() // so that the folder can only shrink, but for the draft and the reserve
						if size, _ := usage(dir); size > testBound {
							t.Errorf("the log has %d bytes", size)
						}
						l.mu.Unlock()
					}
				})
			}
			for range 10 {
				verify(t, dir)
			}
			writers.Wait()
			if kept := len(actsOf(t, dir, "first")) == 1; kept == (name == "acts") || l.Pruned().Records == 0 {
				t.Errorf("the first act is kept: %v; %+v", kept, l.Pruned())
			}
		})
	}
}

func TestATallyOfManyGrantsIsSmallAndNeverOverstates(t *testing.T) {
	held := tally{}
	for n := range 100_000 {
		held.add(owner(fmt.Sprintf(`"%d"`, n)), 300)
		held.add(`"bob"`, 10)
	}
	if bob := held[`"bob"`]; len(held) > maxOwners || bob > 1e6 || bob < 1e6-31_000_000*2/maxOwners || held[`"99999"`] > 300 {
		t.Errorf("%d owners, and bob has %d", len(held), bob)
	}
}

// pruned is a closed log whose first segment is compacted, and holds alice's two records.
func pruned(t *testing.T) (dir, first string) {
	dir = t.TempDir()
	l := open(t, dir, Options{MaxSize: testBound})
	for range 2 {
		decide(t, l, "alice", 0)
		flood(t, l, "bob", 10<<10)
	}
	flood(t, l, "bob", testBound)
	check(t, l.Close())
	verify(t, dir)
	s := read(t, dir).segments[0]
	if !s.isCompacted() {
		t.Fatal("nothing was pruned")
	}
	return dir, s.file.Name()
}

func TestChangingWhatPruningKeptIsFound(t *testing.T) {
	lines := func(change func([]string) []string) func(*testing.T, string) {
		return func(t *testing.T, path string) {
			edit(t, path, func(text string) string { return strings.Join(change(slices.Collect(strings.Lines(text))), "") })
		}
	}
	// The lines are a header, a gap, a record, a gap, a record, and more.
	for name, tamper := range map[string]func(*testing.T, string){
		"edit":                  lines(func(l []string) []string { l[2] = strings.Replace(l[2], "alice", "carol", 1); return l }),
		"remove":                lines(func(l []string) []string { return slices.Delete(l, 2, 3) }),
		"remove with its gap":   lines(func(l []string) []string { return slices.Delete(l, 1, 3) }),
		"swap with their gaps":  lines(func(l []string) []string { l[1], l[2], l[3], l[4] = l[3], l[4], l[1], l[2]; return l }),
		"remove the header":     lines(func(l []string) []string { return l[1:] }),
		"cut":                   lines(func(l []string) []string { return l[:3] }),
		"remove the whole file": func(t *testing.T, path string) { check(t, os.Remove(path)) },
	} {
		t.Run(name, func(t *testing.T) {
			dir, first := pruned(t)
			tamper(t, first)
			for range 2 {
				if _, err := read(t, dir).Verify(""); err == nil {
					t.Fatal("the log verifies")
				}
				l := open(t, dir, Options{MaxSize: testBound})
				flood(t, l, "bob", testBound/2)
				check(t, l.Close())
			}
		})
	}
}

func TestPruningDoesNotExcuseAnEarlierChange(t *testing.T) {
	for name, change := range map[string]func(line string) string{
		"edit":   func(line string) string { return strings.Replace(line, "alice", "carol", 1) },
		"remove": func(string) string { return "" },
		"a gap":  func(line string) string { return gapOpen + line[len(line)-hashLength-3:] },
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			l := open(t, dir, Options{MaxSize: testBound})
			decide(t, l, "alice", 0)
			flood(t, l, "bob", testBound/8)
			edit(t, segmentPath(dir, 1), func(text string) string {
				lines := slices.Collect(strings.Lines(text))
				lines[1] = change(lines[1])
				return strings.Join(lines, "")
			})
			_, err := read(t, dir).Verify("")
			wantError(t, err, ":2: the chain breaks")
			flood(t, l, "bob", 2*testBound)
			_, err = read(t, dir).Verify("")
			wantError(t, err, "already broken")
		})
	}
}

func TestACrashWhilePruningLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		l := open(t, dir, Options{MaxSize: testBound})
		decide(t, l, "alice", 0)
		head := verify(t, dir).Head
		flood(t, l, "bob", testBound*3/4)
		before := files(t, dir)
		flood(t, l, "bob", testBound/4)
		synctest.Wait()
		check(t, l.Close())
		after := files(t, dir)
		// The crash came after the rename, with any of the replaced segments still there.
		for path, text := range before {
			if after[path] != "" {
				continue
			}
			check(t, os.WriteFile(path, []byte(text), 0o600))
			check(t, os.WriteFile(draftPath(dir), []byte(text[:100]), 0o600))
			if _, err := read(t, dir).Verify(head); err != nil || len(all(t, dir, Filter{Grant: "alice"})) != 1 {
				t.Fatalf("with %s back: %v", path, err)
			}
		}
		if len(files(t, dir)) == len(after) {
			t.Fatal("no segment was replaced")
		}
		check(t, open(t, dir, Options{MaxSize: testBound}).Close())
		if _, err := os.Stat(draftPath(dir)); err == nil || !maps.Equal(files(t, dir), after) {
			t.Error("the next start did not clear up")
		}
	})
}

func TestCallsAreRefusedWhilePruningFailsAndThenPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		l := open(t, dir, Options{MaxSize: testBound})
		check(t, os.MkdirAll(filepath.Join(draftPath(dir), "in the way"), 0o700))
		flood(t, l, "bob", testBound*3/4)
		synctest.Wait()
		_, reserved := os.Stat(reservePath(dir))
		var err error
		for n := 0; err == nil && n < 1000; n++ {
			err = l.Decide(call(n))
		}
		wantError(t, err, "pruning the audit log")
		wantError(t, l.Err(), "pruning the audit log")
		check(t, l.Note(&Act{Action: "grant.revoke"}))
		if _, err := os.Stat(reservePath(dir)); reserved != nil || err == nil {
			t.Errorf("the reserve was not held and then given up: %v, %v", reserved, err)
		}
		check(t, os.RemoveAll(draftPath(dir)))
		time.Sleep(2 * time.Second)
		check(t, l.Err())
		flood(t, l, "bob", testBound/4)
		verify(t, dir)
	})
}

func TestAFailedWriteStartsPruningOnlyInANearlyFullLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := open(t, t.TempDir(), Options{MaxSize: testBound})
		for _, nearlyFull := range []bool{false, true} {
			flood(t, l, "bob", testBound*13/32)
			l.mu.Lock()
			l.noteWrite(syscall.ENOSPC)
			l.mu.Unlock()
			if synctest.Wait(); (l.Pruned().Records > 0) != nearlyFull {
				t.Errorf("at %d bytes: %+v", l.size(), l.Pruned())
			}
		}
	})
}

func TestALogPastItsBoundIsLeftByACommandAndPrunedFairlyByTheGateway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		l := open(t, dir, Options{}) // all in one segment of format 1
		decide(t, l, "alice", 0)
		flood(t, l, "bob", 3*testBound)
		check(t, l.Close())
		want := len(all(t, dir, Filter{}))
		time.Sleep(time.Hour)
		l = open(t, dir, Options{MaxSize: testBound, MaxAge: time.Minute, Brief: true})
		check(t, l.Note(&Act{Action: "b"}))
		time.Sleep(time.Second)
		check(t, l.Close())
		if got := len(all(t, dir, Filter{})); got != want {
			t.Fatalf("a command left %d of %d", got, want)
		}
		open(t, dir, Options{MaxSize: testBound})
		time.Sleep(2 * time.Second)
		verify(t, dir)
		if size, _ := usage(dir); size > testBound || size < testBound*3/4 || len(all(t, dir, Filter{Grant: "alice"})) != 1 {
			t.Errorf("%d bytes are left", size)
		}
	})
}

func TestWhatPruningKeptStillExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		l := open(t, dir, Options{MaxSize: testBound, MaxAge: time.Minute})
		decide(t, l, "alice", 0)
		for second := 1; second <= 66; second++ {
			flood(t, l, "bob", testBound/16)
			time.Sleep(time.Second)
			if second == 59 && len(all(t, dir, Filter{Grant: "alice"})) != 1 {
				t.Error("a record went before its age")
			}
		}
		synctest.Wait()
		if verify(t, dir); len(all(t, dir, Filter{Grant: "alice"})) != 0 {
			t.Error("a record stayed past its age")
		}
	})
}

func TestEarlyPruningIsAnnouncedSparingly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var warnings bytes.Buffer
		dir := t.TempDir()
		l := open(t, dir, Options{MaxSize: testBound, MaxAge: 90 * 24 * time.Hour, Log: slog.New(slog.NewTextHandler(&warnings, nil))})
		flood(t, l, "bob", testBound)
		synctest.Wait()
		if first := actsOf(t, dir, "audit.prune"); len(first) != 1 || first[0].Subject != "bob" || !strings.HasSuffix(first[0].Detail, " of bob") {
			t.Fatalf("the first pruning was announced as %+v", first)
		}
		for range 40 {
			flood(t, l, "bob", testBound/8)
			time.Sleep(15 * time.Second)
		}
		check(t, l.Close())
		announced, notes := int64(0), actsOf(t, dir, "audit.prune")
		for _, act := range notes {
			var records int64
			_, err := fmt.Sscanf(act.Detail, "audit_size took %d", &records)
			check(t, err)
			announced += records
		}
		lost, pruned := int64(6*testBound/maxReason-len(all(t, dir, Filter{}))), l.Pruned()
		if announced != lost || pruned.Records != lost || !slices.Equal(pruned.Grants, []Loss{{"bob", lost}}) || pruned.Last.IsZero() {
			t.Errorf("%d were lost and %d announced: %+v", lost, announced, pruned)
		}
		if n := strings.Count(warnings.String(), "before audit_age"); len(notes) > 5 || n < 5 || n > 12 {
			t.Errorf("%d acts and %d warnings in ten minutes", len(notes), n)
		}
	})
}

// A record should cost about the same whether or not the log is full, and with any number of grants.
func BenchmarkFlood(b *testing.B) {
	for _, c := range []struct {
		bound  int64
		grants int
	}{{0, 1}, {1 << 20, 1}, {32 << 20, 1}, {32 << 20, 100_000}} {
		b.Run(fmt.Sprintf("%d MiB and %d grants", c.bound>>20, c.grants), func(b *testing.B) {
			l, d := open(b, b.TempDir(), Options{MaxSize: c.bound}), call(0)
			for n := 0; b.Loop(); n++ {
				d.Grant = fmt.Sprint(n % c.grants)
				check(b, l.Decide(d))
			}
		})
	}
}
