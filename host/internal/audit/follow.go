package audit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// Position is a place between two records. The zero value is the start of an empty log.
type Position struct {
	segment, offset int64
	// Compaction moves records. These find the place again: the last stamp, and the ids that have it.
	stamp int64
	ids   map[id]bool
}

// End is the position after the last record.
func (r *Reader) End() Position {
	end := r.end()
	end.ids = map[id]bool{}
	more := true
	for _, s := range slices.Backward(r.segments) {
		// After a failure here, a record may be visited twice.
		_ = s.backward(func(line []byte) bool {
			if f, ok := parseFrame(line); ok {
				if more = f.stamp >= end.stamp; more {
					end.stamp, end.ids[id(f.id)] = f.stamp, true
				}
			}
			return more
		})
		if !more {
			break
		}
	}
	return end
}

func (r *Reader) end() (end Position) {
	for _, s := range r.segments {
		if s.size > 0 {
			end = Position{segment: s.number, offset: s.size}
		}
	}
	return end
}

// ErrOvertaken is the error of reading on from a position that pruning has passed.
var ErrOvertaken = errors.New("records were pruned before they could be read")

// After visits the records that a query selects from a position on, until visit
// fails. The position may come from an earlier Reader.
func After[Record any](r *Reader, from Position, q Query[Record], visit func(*Record) error) error {
	if end := r.end(); cmp.Or(cmp.Compare(end.segment, from.segment), cmp.Compare(end.offset, from.offset)) < 0 {
		return fmt.Errorf("%s was cut or replaced while it was being followed", logDir(r.dataDir))
	}
	unseen := Query[Record]{q.filter, func(r *Reader, f frame) *Record {
		if f.stamp < from.stamp || from.ids[id(f.id)] {
			return nil
		}
		return q.match(r, f)
	}}
	overtaken := len(r.segments) > 0 && r.segments[0].first() > max(from.segment, 1)
	for _, s := range r.segments {
		var err error
		switch {
		case s.number < from.segment:
		case s.isCompacted():
			overtaken, err = true, unseen.each(r, s, 0, visit)
		case s.number == from.segment:
			err = q.each(r, s, from.offset, visit)
		default:
			err = q.each(r, s, 0, visit)
		}
		if err != nil {
			return err
		}
	}
	if overtaken {
		return ErrOvertaken
	}
	return nil
}
