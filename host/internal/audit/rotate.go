package audit

import (
	"errors"
	"fmt"
	"os"
	"time"
)

const (
	// ageParts is how many segments the age bound spans, since a segment expires whole.
	ageParts       = 16
	maxSegmentSize = 64 << 20
	// clockSlack is how far time may run backwards within a segment. A clock that
	// is set back further starts a new one, so that readers can bisect by time.
	clockSlack = 10 * time.Second
	// absurdAge is so far past the age bound that a wrong clock is the likelier cause.
	absurdAge = 5 * 365 * 24 * time.Hour
	// frameSize is at least what a line holds besides its fields.
	frameSize = typeStart + len(typeDecision+`"`) + sealLength + 1
)

// extent is what the writer remembers of a segment.
type extent struct {
	number  int64
	first   int64 // of the segments that it stands for
	stamp   int64 // no record's is earlier
	started time.Time
	size    int64
	last    time.Time // of its last record
}

func (l *Log) segmentSize() int64 {
	if l.options.MaxSize <= 0 {
		return maxSegmentSize
	}
	return min(l.parts(1), maxSegmentSize)
}

func (l *Log) roomLeft() int64 { return l.segmentSize() - l.current.size }

func (l *Log) isExpired(e extent, now time.Time) bool {
	return l.options.MaxAge > 0 && now.Sub(e.last) > l.options.MaxAge && !l.isMisdated(e, now)
}

// isMisdated reports whether the clock is absurd, or was when the segment was written.
func (l *Log) isMisdated(e extent, now time.Time) bool {
	return now.Sub(e.last).Abs()-l.options.MaxAge > absurdAge
}

// isOverdue reports whether time, or a bound that was lowered, calls for a new segment.
func (l *Log) isOverdue(now time.Time) bool {
	aged := l.options.MaxAge > 0 && now.Sub(l.current.started) > l.options.MaxAge/ageParts
	return aged && l.current.last.After(l.current.started) || l.roomLeft() < 0 || l.isExpired(l.current, now) || l.expired(l.earlier, now) > 0
}

// expired is how many of the oldest segments must go, to keep nothing past its
// age. A misdated one goes with its successor. None goes from under the pruner.
func (l *Log) expired(segments []extent, now time.Time) (count int) {
	if l.pruning {
		return 0
	}
	for i, e := range segments {
		if l.isExpired(e, now) {
			count = i + 1
		} else if !l.isMisdated(e, now) {
			break
		}
	}
	return count
}

// rotate starts the next segment, whose header names the oldest one to keep.
// Whatever waits for the disk is left to upkeep. The caller holds mu.
func (l *Log) rotate(now time.Time) error {
	kept := l.earlier
	if l.file != nil {
		if err := l.file.Truncate(l.current.size); err != nil { // what a failed write may have left
			return fmt.Errorf("ending a segment of the audit log: %w", err)
		}
		kept = append(kept, l.current)
	}
	excess := l.expired(kept, now)
	h := header{Number: l.current.number + 1, Oldest: l.oldest, Prev: string(l.head[:]), Settled: l.running.settled(l.ids.stamp / 1000)}
	if excess > 0 {
		h.Oldest = kept[excess-1].number + 1
	}
	file, next, err := l.createSegment(h, now)
	if err != nil {
		return err
	}
	if l.file != nil {
		l.pending.retired = append(l.pending.retired, l.file)
	}
	for _, e := range kept[:excess] {
		l.pending.pruned = append(l.pending.pruned, e.number)
	}
	l.pending.syncDir, l.latest = true, now
	l.file, l.current, l.oldest, l.spent = file, next, h.Oldest, false
	l.setEarlier(kept[excess:])
	if l.size() > l.parts(watchFrom) {
		signal(l.crowded)
	}
	signal(l.wake)
	return nil
}

func (l *Log) createSegment(h header, now time.Time) (*os.File, extent, error) {
	first := &entry{id: l.ids.next(now), kind: typeSegment, fields: h.fields()}
	next := extent{number: h.Number, first: h.Number, stamp: l.ids.stamp / 1000, started: now}
	_ = os.Mkdir(logDir(l.dataDir), 0o700) // in case it was moved away
	file, err := os.OpenFile(segmentPath(l.dataDir, h.Number), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, next, fmt.Errorf("starting a segment of the audit log: %w", err)
	}
	if err := l.put(file, &next, now, first); err != nil {
		return nil, next, errors.Join(err, file.Close(), os.Remove(file.Name()))
	}
	return file, next, nil
}
