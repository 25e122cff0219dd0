package audit

import (
	"fmt"
	"os"
	"runtime"
	"time"
)

// maxBatch bounds the bytes of one write, unless a single record is longer.
const maxBatch = 256 << 10

// entry is a record on its way to the file.
type entry struct {
	kind   string
	fields []byte
	room   []byte // for the fields of a usual record
	starts bool   // it allows a call
	ends   string // the decision whose outcome it is

	// Set under the log's lock.
	done bool
	id   id
	time time.Time
	err  error
}

func (l *Log) newEntry(kind string) *entry {
	e := l.entries.Get().(*entry)
	*e = entry{kind: kind, room: e.room}
	return e
}

// append returns once the record is written or refused. It first lets the calls
// that are ready to run queue their records, so that one system call takes them all.
func (l *Log) append(e *entry) error {
	l.mu.Lock()
	if err := l.awaitRoom(e); err != nil {
		l.running.remove(e.ends)
		l.mu.Unlock()
		return err
	}
	l.queue, l.queued = append(l.queue, e), l.queued+e.size()
	l.mu.Unlock()
	runtime.Gosched()
	l.mu.Lock()
	defer l.mu.Unlock()
	if !e.done {
		l.drain()
	}
	return e.err
}

// drain settles every queued record. The caller holds mu.
func (l *Log) drain() {
	now := l.now()
	for rest := l.queue; len(rest) > 0; {
		batch, err := l.write(now, rest...)
		for _, e := range batch {
			if e.done, e.err = true, err; err != nil {
				l.refused++
			} else if e.starts {
				l.running.add(e.id)
			}
			if e.ends != "" {
				l.running.remove(e.ends)
			}
		}
		rest = rest[len(batch):]
	}
	clear(l.queue)
	l.queue, l.queued = l.queue[:0], 0
}

// write adds the first record, in a new segment if need be, with as many of the
// others as fit beside it. They fail or succeed together. The caller holds mu.
func (l *Log) write(now time.Time, entries ...*entry) (batch []*entry, err error) {
	if err = l.syncErr; l.closed {
		err = errClosed
	}
	if err == nil && (l.spent || entries[0].size() > l.roomLeft() || l.latest.Sub(now) > clockSlack) {
		err = l.rotate(now)
	}
	batch = fitting(entries, min(l.roomLeft(), maxBatch))
	for _, e := range batch {
		e.id, e.time = l.ids.next(now), now
	}
	if err == nil {
		err = l.put(l.file, &l.current, now, batch...)
	}
	if !l.closed {
		l.noteWrite(err)
	}
	return batch, err
}

func (l *Log) noteWrite(err error) {
	if err != nil && l.writeErr == nil {
		l.options.Log.Error("the audit log cannot be written; calls are denied until it can", "error", err)
	}
	// A disk that fills just short of the size that starts pruning would stay full.
	if l.writeErr = err; err != nil && l.size() > l.parts(pruneTo) {
		l.cramped = true
		signal(l.crowded)
	}
}

// size is at least the length of the entry's line.
func (e *entry) size() int64 { return int64(frameSize + len(e.fields)) }

func fitting(entries []*entry, room int64) []*entry {
	for i, e := range entries {
		if room -= e.size(); room < 0 {
			return entries[:max(i, 1)]
		}
	}
	return entries
}

// put extends the chain by one system call, or leaves it as it was.
func (l *Log) put(file *os.File, at *extent, now time.Time, entries ...*entry) error {
	head, when := l.head, now.AppendFormat(make([]byte, 0, len(timeLayout)), timeLayout)
	l.lines = l.lines[:0]
	for _, e := range entries {
		l.lines, head = l.sealer.appendLine(l.lines, head, when, e)
	}
	if _, err := file.WriteAt(l.lines, at.size); err != nil {
		// Should this fail too, the next record starts a new segment, which tries again.
		l.spent = l.spent || file.Truncate(at.size) != nil
		return fmt.Errorf("writing the audit log: %w", err)
	}
	l.head = head
	at.size += int64(len(l.lines))
	at.last = now
	if now.After(l.latest) {
		l.latest = now
	}
	l.pending.sync = true
	return nil
}

const maxRunning = 1 << 16

// running is the allowed calls that still await their outcome. A segment's header
// says how far back they reach, which tells Find when to stop looking for one.
type running struct {
	calls     map[id]struct{}
	untracked int64 // the stamp of the first call for which there was no room, or zero
}

func (r *running) add(call id) {
	if len(r.calls) < maxRunning {
		r.calls[call] = struct{}{}
	} else if r.untracked == 0 {
		r.untracked, _ = stampOf(call[:])
	}
}

func (r *running) remove(call string) {
	var key id
	copy(key[:], call)
	delete(r.calls, key)
}

// settled is a stamp before which no decision will get an outcome any more.
func (r *running) settled(latest int64) int64 {
	if r.untracked > 0 {
		latest = r.untracked
	}
	for call := range r.calls {
		stamp, _ := stampOf(call[:])
		latest = min(latest, stamp)
	}
	return latest
}
