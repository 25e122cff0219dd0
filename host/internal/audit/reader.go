package audit

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
)

// Reader is the log as it was when OpenReader returned, whatever is written or
// pruned afterwards. It takes no lock, and serves one goroutine at a time.
type Reader struct {
	Step func() // called for each line that is read, to show progress

	dataDir  string
	segments []*segment // oldest first
	replaced []int64    // segments that a compacted one stands for, and that are yet to be removed
	damaged  int
}

// OpenReader opens the log in dataDir. Where there is none, the log is empty.
func OpenReader(dataDir string) (*Reader, error) {
	var previous []int64
	for {
		numbers, err := segmentNumbers(dataDir)
		if err != nil {
			return nil, err
		}
		r, err := openSegments(dataDir, numbers)
		// A segment may be pruned while the folder is listed, or before it is opened.
		if changed := errors.Is(err, fs.ErrNotExist) || err == nil && !r.isWhole(); !changed || slices.Equal(numbers, previous) {
			return r, err
		}
		if r != nil {
			r.Close()
		}
		previous = numbers
	}
}

func openSegments(dataDir string, numbers []int64) (*Reader, error) {
	r := &Reader{dataDir: dataDir, Step: func() {}}
	for _, number := range numbers {
		s, err := openSegment(dataDir, number)
		if err != nil {
			r.Close()
			return nil, err
		}
		for n := len(r.segments) - 1; n >= 0 && r.segments[n].number >= s.first(); n-- {
			r.segments[n].file.Close()
			r.segments, r.replaced = r.segments[:n], append(r.replaced, r.segments[n].number)
		}
		r.segments = append(r.segments, s)
	}
	return r, nil
}

// isWhole reports whether the segments follow each other, up to one that is being written.
func (r *Reader) isWhole() bool {
	for i, s := range r.segments {
		if i > 0 && s.first() != r.segments[i-1].number+1 || i == 0 && s.first() > r.oldest() {
			return false
		}
	}
	return len(r.segments) == 0 || !r.segments[len(r.segments)-1].isCompacted()
}

// oldest is the anchor in the newest header.
func (r *Reader) oldest() int64 {
	for _, s := range slices.Backward(r.segments) {
		if s.header != nil {
			return s.header.Oldest
		}
	}
	return 1
}

// Close releases the segments.
func (r *Reader) Close() {
	for _, s := range r.segments {
		s.file.Close()
	}
}

// Damaged is the number of unreadable lines that queries have passed over.
func (r *Reader) Damaged() int { return r.damaged }

// Refresh moves on to the log as it is now, and counts damage anew.
func (r *Reader) Refresh() error {
	now, err := OpenReader(r.dataDir)
	if err != nil {
		return err
	}
	r.Close()
	r.segments, r.damaged = now.segments, 0
	return nil
}

// ErrNotFound is wrapped by Find's error for an id that is not in the log.
var ErrNotFound = errors.New("no such decision")

// Find is the decision with an id, and its outcome if the call was allowed and
// has one.
func (r *Reader) Find(id string) (decision *Decision, outcome *Outcome, err error) {
	stamp, ok := stampOf([]byte(id))
	if !ok {
		return nil, nil, fmt.Errorf("%w: an id is %d hexadecimal digits", ErrNotFound, idLength)
	}
	reference := []byte(typeOutcome + `","decision_id":"` + id + `"`)
	err = r.scan(stamp, func(f frame) bool {
		switch {
		case decision != nil:
			if bytes.HasPrefix(f.line[typeStart:], reference) {
				if outcome = decode[Outcome](r, f); outcome != nil {
					outcome.Latency = time.Duration(outcome.Microseconds) * time.Microsecond
				}
			}
			return outcome == nil
		case string(f.id) == id && f.is(typeDecision):
			decision = r.decision(f)
			return decision != nil && decision.Decision == Allow
		}
		return f.stamp <= stamp
	})
	if err == nil && decision == nil {
		err = fmt.Errorf("%w: %s is mistyped, has been pruned, or is in another gateway's log", ErrNotFound, id)
	}
	return decision, outcome, err
}

// from is the segments that may hold records with the stamp or a later one.
func (r *Reader) from(stamp int64) []*segment {
	first := 0
	for i, s := range r.segments {
		if s.header != nil && s.header.frame.stamp < stamp {
			first = i
		}
	}
	return r.segments[first:]
}

// scan visits records in order, from shortly before the first with the stamp,
// for as long as a decision with that stamp or its outcome may come.
func (r *Reader) scan(stamp int64, visit func(frame) bool) error {
	more := true
	for _, s := range r.from(stamp) {
		if s.header != nil && s.header.Settled > stamp {
			break
		}
		offset, err := s.seek(stamp)
		if err != nil {
			return err
		}
		err = s.forward(offset, func(line []byte, _ int64) bool {
			f, ok := r.frame(line)
			more = !ok || visit(f)
			return more
		})
		if err != nil || !more {
			return err
		}
	}
	return nil
}

func (r *Reader) frame(line []byte) (frame, bool) {
	r.Step()
	f, ok := parseFrame(line)
	if !ok && !isGap(line) {
		r.damaged++
	}
	return f, ok
}

// decode is the record in a frame, or nil if it is damaged.
func decode[Record any](r *Reader, f frame) *Record {
	record := new(Record)
	if json.Unmarshal(f.line, record) != nil {
		r.damaged++
		return nil
	}
	return record
}
