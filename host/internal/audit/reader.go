package audit

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/go-json-experiment/json"
)

// Reader is the log as it was when OpenReader returned, whatever is written or
// pruned afterwards. It takes no lock, and serves one goroutine at a time.
type Reader struct {
	dataDir  string
	segments []*segment // oldest first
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
		// A segment may be pruned between listing and opening it.
		if !errors.Is(err, fs.ErrNotExist) || slices.Equal(numbers, previous) {
			return r, err
		}
		previous = numbers
	}
}

func openSegments(dataDir string, numbers []int64) (*Reader, error) {
	r := &Reader{dataDir: dataDir}
	for _, number := range numbers {
		s, err := openSegment(dataDir, number)
		if err != nil {
			r.Close()
			return nil, err
		}
		r.segments = append(r.segments, s)
	}
	return r, nil
}

// Close releases the segments.
func (r *Reader) Close() {
	for _, s := range r.segments {
		s.file.Close()
	}
}

// Damaged is the number of unreadable lines that queries have passed over.
func (r *Reader) Damaged() int { return r.damaged }

// Latest is up to limit decisions that match, newest first.
func (r *Reader) Latest(filter Filter, limit int) ([]*Decision, error) {
	var found []*Decision
	match, more := r.matcher(filter), limit > 0
	for i := len(r.segments) - 1; i >= 0 && more; i-- {
		err := r.segments[i].backward(func(line []byte) bool {
			if f, ok := r.frame(line); ok {
				if d := match(f); d != nil {
					found = append(found, d)
				}
				more = len(found) < limit && f.stamp >= filter.Since.UnixMilli()
			}
			return more
		})
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

// Each visits the decisions that match, oldest first, until visit fails.
func (r *Reader) Each(filter Filter, visit func(*Decision) error) error {
	var failure error
	match := r.matcher(filter)
	err := r.scan(filter.Since.UnixMilli(), func(f frame) bool {
		if d := match(f); d != nil {
			failure = visit(d)
		}
		return failure == nil
	})
	return cmp.Or(failure, err)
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
				outcome = decode[Outcome](r, f)
			}
			return outcome == nil
		case string(f.id) == id && f.is(typeDecision):
			decision = decode[Decision](r, f)
			return decision != nil && decision.Decision == Allow
		}
		return f.stamp <= stamp
	})
	if err == nil && decision == nil {
		err = fmt.Errorf("%w: %s is mistyped, has been pruned, or is in another gateway's log", ErrNotFound, id)
	}
	return decision, outcome, err
}

// scan visits records in order, from shortly before the first with the stamp.
func (r *Reader) scan(stamp int64, visit func(frame) bool) error {
	first := 0
	for i, s := range r.segments {
		if s.header != nil && s.header.frame.stamp < stamp {
			first = i
		}
	}
	more := true
	for _, s := range r.segments[first:] {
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
	f, ok := parseFrame(line)
	if !ok {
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
