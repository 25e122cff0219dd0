package audit

import (
	"cmp"
	"errors"
	"fmt"
)

// Position is a place between two records. The zero value is the start of an empty log.
type Position struct{ segment, offset int64 }

// End is the position after the last record.
func (r *Reader) End() (end Position) {
	for _, s := range r.segments {
		if s.size > 0 {
			end = Position{s.number, s.size}
		}
	}
	return end
}

// ErrOvertaken is the error of reading on from a position that has been pruned.
var ErrOvertaken = errors.New("records were pruned before they could be read")

// After visits the records that a query selects from a position on, until visit
// fails. The position may come from an earlier Reader.
func After[Record any](r *Reader, from Position, q Query[Record], visit func(*Record) error) error {
	if end := r.End(); cmp.Or(cmp.Compare(end.segment, from.segment), cmp.Compare(end.offset, from.offset)) < 0 {
		return fmt.Errorf("%s was cut or replaced while it was being followed", logDir(r.dataDir))
	}
	for _, s := range r.segments {
		if s.number < from.segment {
			continue
		}
		var offset int64
		if s.number == from.segment {
			offset = from.offset
		}
		if err := q.each(r, s, offset, visit); err != nil {
			return err
		}
	}
	if len(r.segments) > 0 && r.segments[0].number > max(from.segment, 1) {
		return ErrOvertaken
	}
	return nil
}
