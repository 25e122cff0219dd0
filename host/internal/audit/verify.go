package audit

import (
	"cmp"
	"errors"
	"fmt"
	"os"
)

// Proof describes a log whose chain is whole.
type Proof struct {
	Records  int64  `json:"records"` // of every type
	Segments int    `json:"segments"`
	Pruned   int64  `json:"pruned_segments"`
	Head     string `json:"head"` // the last record's hash; empty for an empty log
}

// Verify checks every record, and fails at the first that was edited, removed
// or moved. Only a head from an earlier Proof, if given, shows that the end of
// the log was cut.
func (r *Reader) Verify(head string) (Proof, error) {
	segments := r.segments
	if n := len(segments); n > 0 && segments[n-1].size == 0 {
		segments = segments[:n-1] // its header is being written
	}
	if len(segments) == 0 {
		return Proof{}, r.verifyEmpty(head)
	}
	key, err := readKey(r.dataDir)
	if err != nil {
		return Proof{}, err
	}
	v := verifier{step: r.Step, sealer: newSealer(key), wanted: head, found: head == ""}
	for i, s := range segments {
		if err := v.segment(s, i == len(segments)-1); err != nil {
			return Proof{}, err
		}
	}
	first, oldest := segments[0].number, segments[len(segments)-1].header.Oldest
	if !v.found {
		return Proof{}, headMissing(head, first > 1)
	}
	if first > oldest {
		return Proof{}, missing(oldest, first)
	}
	return Proof{Records: v.records, Segments: len(segments), Pruned: first - 1, Head: string(v.head[:])}, nil
}

func (r *Reader) verifyEmpty(head string) error {
	if head != "" {
		return headMissing(head, false)
	}
	if _, err := os.Stat(keyPath(r.dataDir)); err == nil {
		return fmt.Errorf("%s has a key but no records: its segments were removed", logDir(r.dataDir))
	}
	return nil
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
		message += ", unless that record is older than what pruning has kept"
	}
	return errors.New(message)
}

// verifier walks the chain.
type verifier struct {
	step    func()
	sealer  *sealer
	head    digest
	number  int64 // of the last segment checked
	records int64
	wanted  string
	found   bool
}

func (v *verifier) segment(s *segment, newest bool) error {
	switch h := s.header; {
	case h == nil:
		return fmt.Errorf("%s:1: the segment's first record is damaged or was removed", s.file.Name())
	case h.Number != s.number:
		return fmt.Errorf("%s:1: this is segment %d under another name", s.file.Name(), h.Number)
	case v.number == 0:
		v.advance(h.prev())
	case s.number != v.number+1:
		return missing(v.number+1, s.number)
	case h.prev() != v.head:
		return fmt.Errorf("%s:1: records were removed from the end of the segment before, or this one was edited", s.file.Name())
	}
	v.number = s.number
	if s.torn > 0 && !newest {
		return fmt.Errorf("%s: the last line is incomplete", s.file.Name())
	}
	return v.lines(s)
}

func (v *verifier) lines(s *segment) error {
	var broken error
	before := v.records
	err := s.forward(0, func(line []byte, _ int64) bool {
		v.step()
		v.records++
		f, ok := parseFrame(line)
		if !ok || !v.sealer.follows(v.head, f) {
			broken = fmt.Errorf("%s:%d: the chain breaks here: this record was edited, added or moved, one before it was removed, or the key is not the log's",
				s.file.Name(), v.records-before)
			return false
		}
		v.advance(f.hash())
		return true
	})
	return cmp.Or(broken, err)
}

func (v *verifier) advance(head digest) {
	v.head = head
	v.found = v.found || string(head[:]) == v.wanted
}
