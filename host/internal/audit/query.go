package audit

import (
	"cmp"
	"slices"
)

// Query selects records of one type.
type Query[Record any] struct {
	filter Filter
	match  func(*Reader, frame) *Record
}

// Decisions selects the decisions that pass a filter.
func Decisions(filter Filter) Query[Decision] { return Query[Decision]{filter, filter.matcher()} }

// Acts selects the acts that were noted within a filter's times.
func Acts(filter Filter) Query[NotedAct] {
	return Query[NotedAct]{filter, func(r *Reader, f frame) *NotedAct {
		if !f.is(typeAct) || filter.excludesTime(f) {
			return nil
		}
		return decode[NotedAct](r, f)
	}}
}

// Latest is up to limit records, newest first.
func (q Query[Record]) Latest(r *Reader, limit int) ([]*Record, error) {
	var found []*Record
	more := limit > 0
	for _, whole := range slices.Backward(r.segments) {
		if !more {
			break
		}
		s, err := whole.until(q.filter.Until)
		if err != nil {
			return nil, err
		}
		err = s.backward(func(line []byte) bool {
			if f, ok := r.frame(line); ok {
				if record := q.match(r, f); record != nil {
					found = append(found, record)
				}
				more = len(found) < limit && f.stamp >= q.filter.Since.UnixMilli()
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
	q, stamp := Decisions(filter), filter.Since.UnixMilli()
	for _, whole := range r.from(stamp) {
		s, err := whole.until(filter.Until)
		if err != nil {
			return err
		}
		offset, err := s.seek(stamp)
		if err != nil {
			return err
		}
		if err := q.each(r, s, offset, visit); err != nil {
			return err
		}
	}
	return nil
}

func (q Query[Record]) each(r *Reader, s *segment, offset int64, visit func(*Record) error) error {
	var failure error
	err := s.forward(offset, func(line []byte, _ int64) bool {
		if f, ok := r.frame(line); ok {
			if record := q.match(r, f); record != nil {
				failure = visit(record)
			}
		}
		return failure == nil
	})
	return cmp.Or(failure, err)
}
