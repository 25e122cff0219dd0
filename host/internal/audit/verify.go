package audit

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

// Proof describes a log whose chain is whole.
type Proof struct {
	Records  int64 `json:"records"` // of every type
	Segments int   `json:"segments"`
	Pruned   int64 `json:"pruned_segments"`
	Gaps     int64 `json:"gaps"` // places where records were pruned from between others
	// Unbroken is the time of the first record after the last gap. A head vouches for none before a gap.
	Unbroken time.Time `json:"unbroken_since,omitzero"`
	Head     string    `json:"head"` // the last record's hash; empty for an empty log
}

// Verify checks every record, and fails at the first that was edited, removed
// or moved. Only a head from an earlier Proof, if given, shows that the end of
// the log was cut.
func (r *Reader) Verify(head string) (Proof, error) {
	segments := r.segments
	if n := len(segments); n > 0 && segments[n-1].size == 0 {
		segments = segments[:n-1] // its header is being written
	}
	switch {
	case len(segments) > 0:
	case head != "":
		return Proof{}, headMissing(head, false)
	case Exists(r.dataDir):
		return Proof{}, fmt.Errorf("%s has a key but no records: its segments were removed", logDir(r.dataDir))
	default:
		return Proof{}, nil
	}
	key, err := readKey(r.dataDir)
	if err != nil {
		return Proof{}, err
	}
	v := verifier{step: r.Step, chain: chain{sealer: newSealer(key)}, wanted: head, found: head == ""}
	for i, s := range segments {
		if err := v.segment(s, i == len(segments)-1); err != nil {
			return Proof{}, err
		}
	}
	first, oldest := segments[0].first(), segments[len(segments)-1].header.Oldest
	if !v.found {
		return Proof{}, headMissing(head, first > 1 || v.proof.Gaps > 0)
	}
	if first > oldest {
		return Proof{}, missing(oldest, first)
	}
	v.proof.Segments, v.proof.Pruned, v.proof.Head = len(segments), v.number-int64(len(segments)), string(v.head[:])
	return v.proof, nil
}

func missing(from, before int64) error {
	if from == before-1 {
		return fmt.Errorf("segment %s was removed, and not by pruning", segmentName(from))
	}
	return fmt.Errorf("segments %s to %s were removed, and not by pruning", segmentName(from), segmentName(before-1))
}

func headMissing(head string, pruned bool) error {
	message := "no record has the hash " + head + ": the end of the log was cut, or the log was replaced"
	if pruned {
		message += ", unless that record has been pruned"
	}
	return errors.New(message)
}

// verifier walks the chain.
type verifier struct {
	chain
	step   func()
	number int64 // of the last segment checked
	proof  Proof
	wanted string
	found  bool
}

func (v *verifier) segment(s *segment, newest bool) error {
	switch h := s.header; {
	case h == nil:
		return fmt.Errorf("%s:1: the segment's first record is damaged or was removed", s.file.Name())
	case h.Number != s.number:
		return fmt.Errorf("%s:1: this is segment %d under another name", s.file.Name(), h.Number)
	case v.number == 0:
		v.head = h.prev()
		v.see()
	case s.first() != v.number+1:
		return missing(v.number+1, s.first())
	}
	if !v.enter(s) {
		return fmt.Errorf("%s:1: records were removed from the end of the segment before, or this one was edited", s.file.Name())
	}
	v.number = s.number
	if s.torn > 0 && (!newest || s.isCompacted()) {
		return fmt.Errorf("%s: the last line is incomplete", s.file.Name())
	}
	switch err := v.records(s); {
	case s.header.Chain == broken:
		return fmt.Errorf("%s: the chain was already broken when these records were pruned: one was edited, added, moved or removed", s.file.Name())
	case err == nil && !v.leave(s):
		return fmt.Errorf("%s: records were removed from this segment, or it was edited, and not by pruning", s.file.Name())
	default:
		return err
	}
}

func (v *verifier) records(s *segment) error {
	var failure error
	err := s.forward(0, func(line []byte, _ int64) bool {
		v.step()
		if !v.add(line) {
			failure = fmt.Errorf("%s:%d: the chain breaks here: this record was edited, added or moved, one before it was removed, or the key is not the log's",
				s.file.Name(), v.lines)
			return false
		}
		v.see()
		v.count(line)
		return true
	})
	return cmp.Or(failure, err)
}

func (v *verifier) see() { v.found = v.found || string(v.head[:]) == v.wanted }

func (v *verifier) count(line []byte) {
	if isGap(line) {
		v.proof.Gaps, v.proof.Unbroken = v.proof.Gaps+1, time.Time{}
		return
	}
	if v.proof.Records++; v.proof.Gaps > 0 && v.proof.Unbroken.IsZero() {
		v.proof.Unbroken, _ = frame{line: line}.time()
	}
}
