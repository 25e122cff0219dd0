package audit

import (
	"errors"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func TestQueriesAgreeWithAListWhateverTheClockDoes(t *testing.T) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	var clock atomic.Int64
	clock.Store(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro())
	options := Options{MaxSize: 8 << 20, Now: func() time.Time { return time.UnixMicro(clock.Load()) }}
	var written []*Decision
	for range 4 {
		l := open(t, dir, options)
		for n := range 1000 {
			clock.Add(random.Int64N(2000))
			d := call(n)
			d.Reason = strings.Repeat("x", random.IntN(500))
			check(t, l.Decide(d))
			written = append(written, d)
			if random.IntN(400) == 0 {
				clock.Add(-300_000)
			}
		}
		check(t, l.Close())
		clock.Add(-200_000)
	}
	if !slices.IsSortedFunc(written, func(a, b *Decision) int { return strings.Compare(a.ID[:stampLength], b.ID[:stampLength]) }) {
		t.Fatal("stamps decrease")
	}
	r := read(t, dir)
	for range 20 {
		d := written[random.IntN(len(written))]
		if got, _, err := r.Find(d.ID); err != nil || !reflect.DeepEqual(got, d) {
			t.Fatalf("Find(%s) = %v, %v", d.ID, got, err)
		}
		filter := Filter{Grant: d.Grant, Since: d.Time, Until: d.Time.Add(time.Second)}
		want := slices.DeleteFunc(slices.Clone(written), func(o *Decision) bool {
			return o.Grant != d.Grant || o.Time.Before(filter.Since) || !o.Time.Before(filter.Until)
		})
		if got := all(t, dir, filter); !reflect.DeepEqual(got, want) {
			t.Fatalf("Each found %d of %d", len(got), len(want))
		}
		slices.Reverse(want)
		if got, err := Decisions(filter).Latest(r, len(written)); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("Latest found %d of %d: %v", len(got), len(want), err)
		}
	}
	if _, _, err := r.Find(written[9].ID[:stampLength] + "0000000000000000"); !errors.Is(err, ErrNotFound) || r.Damaged() > 0 {
		t.Errorf("unknown id: %v, with %d damaged lines", err, r.Damaged())
	}
}

func TestAFilterIsNotMisledByLabels(t *testing.T) {
	dir, d := t.TempDir(), call(0)
	d.Labels["tool"] = "other"
	d.Labels["a"] = "first"
	check(t, open(t, dir, Options{}).Decide(d))
	if got := all(t, dir, Filter{Tool: "other"}); len(got) != 0 {
		t.Errorf("found %+v", got[0])
	}
}

func TestVerifyFindsTampering(t *testing.T) {
	lines := func(change func([]string) []string) func(string, int64, int64) {
		return func(dir string, first, _ int64) {
			edit(t, segmentPath(dir, first+1), func(text string) string {
				return strings.Join(change(strings.Split(strings.TrimSuffix(text, "\n"), "\n")), "\n") + "\n"
			})
		}
	}
	remove := func(dir string, number int64) { check(t, os.Remove(segmentPath(dir, number))) }
	for name, c := range map[string]struct {
		want   string
		tamper func(dir string, first, last int64)
	}{
		"edit":       {":3: the chain breaks", lines(func(l []string) []string { l[2] = strings.Replace(l[2], Allow, Deny, 1); return l })},
		"remove":     {":3: the chain breaks", lines(func(l []string) []string { return slices.Delete(l, 2, 3) })},
		"swap":       {":2: the chain breaks", lines(func(l []string) []string { l[1], l[2] = l[2], l[1]; return l })},
		"repeat":     {":3: the chain breaks", lines(func(l []string) []string { return slices.Insert(l, 2, l[1]) })},
		"header":     {":1: the segment's first", lines(func(l []string) []string { return l[1:] })},
		"end":        {"end of the segment before", lines(func(l []string) []string { return l[:len(l)-1] })},
		"middle one": {"not by pruning", func(dir string, first, _ int64) { remove(dir, first+1) }},
		"newest one": {"was cut", func(dir string, _, last int64) { remove(dir, last) }},
		"oldest one, then a restart": {"not by pruning", func(dir string, first, _ int64) {
			remove(dir, first)
			l := open(t, dir, Options{MaxSize: 192 << 10})
			fill(t, l, 10)
			check(t, l.Close())
		}},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			l := open(t, dir, Options{MaxSize: 128 << 10})
			fill(t, l, 100)
			check(t, l.Close())
			proof := verify(t, dir)
			c.tamper(dir, proof.Pruned+1, proof.Pruned+int64(proof.Segments))
			_, err := read(t, dir).Verify(proof.Head)
			wantError(t, err, c.want)
		})
	}
}

func BenchmarkAMillionRecords(b *testing.B) {
	dir, d := b.TempDir(), call(0)
	var clock atomic.Int64
	options := Options{Now: func() time.Time { return time.UnixMilli(1<<40 + clock.Add(1)) }}
	l := open(b, dir, options)
	lost := fill(b, l, 1)[0]
	check(b, l.Close())
	l = open(b, dir, options)
	var middle Decision
	for n := range 500_000 {
		check(b, l.Decide(d))
		check(b, l.Conclude(&Outcome{Decision: d.ID, Status: "ok"}))
		if n == 250_000 {
			middle = *d
		}
	}
	check(b, l.Close())
	query := func(name string, run func(*Reader) error) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				r, err := OpenReader(dir)
				check(b, err)
				check(b, run(r))
				r.Close()
			}
		})
	}
	query("list", func(r *Reader) error { _, err := Decisions(Filter{}).Latest(r, 50); return err })
	query("list without a match", func(r *Reader) error { _, err := Decisions(Filter{Decision: Deny}).Latest(r, 50); return err })
	query("show", func(r *Reader) error { _, _, err := r.Find(middle.ID); return err })
	query("show without an outcome", func(r *Reader) error { _, _, err := r.Find(lost.ID); return err })
	query("list until", func(r *Reader) error { _, err := Decisions(Filter{Until: middle.Time}).Latest(r, 50); return err })
	query("verify", func(r *Reader) error { _, err := r.Verify(""); return err })
	b.Run("open", func(b *testing.B) {
		for b.Loop() {
			check(b, open(b, dir, options).Close())
		}
	})
}
