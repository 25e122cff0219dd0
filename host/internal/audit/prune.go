package audit

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/disk"
)

// maxFailures is how many steps of a round may fail. A later one may need less of the disk.
const maxFailures = 4

var errNoRoom = errors.New("nothing could be removed")

// pruner keeps the log within its size, in a goroutine of its own. It holds the
// log's lock only to read and to change the list of segments.
type pruner struct {
	log    *Log
	sealer *sealer
	census census
	oldest int64 // the anchor when the round began
}

func newPruner(l *Log) *pruner {
	return &pruner{log: l, sealer: newSealer(l.key), census: census{segments: map[int64]account{}, straddling: map[id]owner{}}}
}

func (p *pruner) run() {
	for {
		select {
		case <-p.log.stop:
			return
		case <-p.log.crowded:
		}
		err := p.round(true)
		if errors.Is(err, errNoRoom) {
			err = p.round(false)
		}
		if p.log.endRound(err); err == nil {
			p.keepReserve()
			continue
		}
		select {
		case <-p.log.stop:
		case <-time.After(upkeepInterval):
		}
	}
}

// round reads the segments that are new to it and, if the log needs room, makes it.
func (p *pruner) round(protect bool) error {
	l := p.log
	segments, need := p.begin()
	all, err := p.count(segments)
	if errors.Is(err, fs.ErrNotExist) {
		return p.round(protect) // without that segment
	} else if err != nil || need <= 0 {
		return err
	}
	var freed int64
	var failures []error
	for _, step := range l.steps(segments, &p.census, apportion(all, need, l.options.MaxSize, protect)) {
		n, err := p.take(step)
		if freed += n; err != nil {
			if failures = append(failures, err); len(failures) == maxFailures {
				break
			}
		}
	}
	if freed > 0 {
		return nil
	}
	return cmp.Or(append(failures, errNoRoom)...)
}

// begin is the segments to work on, which do not expire until endRound, and the bytes to free.
func (p *pruner) begin() ([]extent, int64) {
	l := p.log
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pruning = false
	if now := l.now(); l.isOverdue(now) {
		_ = l.rotate(now) // review tries again, and reports a failure
	}
	l.pruning, p.oldest = true, l.oldest
	return slices.Clone(l.earlier), l.need()
}

func (p *pruner) count(segments []extent) (account, error) {
	all := account{owners: tally{}}
	if len(segments) > 0 {
		p.census.forgetBefore(segments[0])
	}
	for _, e := range segments {
		if _, known := p.census.segments[e.number]; !known {
			if err := p.survey(e); err != nil {
				return all, err
			}
		}
		all.merge(p.census.segments[e.number])
	}
	return all, nil
}

func (p *pruner) survey(e extent) error {
	s, err := openSegment(p.log.dataDir, e.number)
	if errors.Is(err, fs.ErrNotExist) {
		p.log.replace([]input{{extent: e}}, account{}) // removed by hand, which Verify reports
	}
	if err != nil {
		return err
	}
	defer s.file.Close()
	sieve := p.census.newSieve()
	if err = p.read(s, func(line []byte) error { sieve.keeps(line); return nil }); err == nil {
		sieve.commit(e.number)
	}
	return err
}

// read visits a segment's lines until visit fails or the log is closed.
func (p *pruner) read(s *segment, visit func(line []byte) error) error {
	var failure error
	err := s.forward(0, func(line []byte, _ int64) bool {
		select {
		case <-p.log.stop:
			failure = errClosed
		default:
			failure = visit(line)
		}
		return failure == nil
	})
	return cmp.Or(failure, err)
}

// take carries out a step, and returns the bytes that it freed.
func (p *pruner) take(step []input) (freed int64, _ error) {
	l := p.log
	made, sieve, err := p.compact(step)
	if err != nil && !errors.Is(err, errClosed) && os.Remove(reservePath(l.dataDir)) == nil {
		made, sieve, err = p.compact(step)
	}
	if err == nil || errors.Is(err, fs.ErrNotExist) { // in which case the next round finds out which is gone
		for _, in := range step {
			delete(p.census.segments, in.number)
			freed += in.size
		}
	}
	if err != nil {
		return 0, err
	}
	sieve.commit(made.number)
	var replaced chores
	for _, in := range step[:len(step)-1] {
		replaced.pruned = append(replaced.pruned, in.number)
	}
	l.discardReplaced(replaced)
	l.replace(step, sieve.dropped, made)
	return freed - made.size, nil
}

// discardReplaced removes segments once the one that replaces them is sure to last.
func (l *Log) discardReplaced(replaced chores) {
	if len(replaced.pruned) == 0 || disk.SyncFolder(logDir(l.dataDir)) == nil {
		l.discard(replaced)
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pending.pruned = append(l.pending.pruned, replaced.pruned...)
}

// replace puts what was made, if anything, in the place of a step's segments.
func (l *Log) replace(step []input, dropped account, made ...extent) {
	l.mu.Lock()
	defer l.mu.Unlock()
	at := slices.IndexFunc(l.earlier, func(e extent) bool { return e.number == step[0].number })
	l.setEarlier(slices.Replace(l.earlier, at, at+len(step), made...))
	l.early.add(dropped, l.now())
}

func (l *Log) endRound(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pruning = false; l.closing {
		return
	}
	if err != nil {
		if err = fmt.Errorf("pruning the audit log: %w", err); l.pruneErr == nil {
			l.options.Log.Error("the audit log cannot be pruned; calls are denied once it is full", "error", err)
		}
	}
	l.pruneErr = err
	l.announce(l.now())
	l.roomMade.Broadcast()
}

func reservePath(dataDir string) string { return filepath.Join(logDir(dataDir), "reserve") }

// keepReserve holds a segment's worth of the disk, to be given up for a draft when there is no other room.
func (p *pruner) keepReserve() {
	path, size := reservePath(p.log.dataDir), p.log.segmentSize()
	if info, err := os.Stat(path); err == nil && info.Size() == size {
		return
	}
	_ = os.Remove(path)
	_ = disk.Create(path, io.LimitReader(zeros{}, size), 0o600) // the next round tries again
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}
