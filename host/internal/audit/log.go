package audit

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/gofrs/flock"
)

// Options bound a log and give it its surroundings. The zero value is usable.
type Options struct {
	MaxSize int64         // of all segments together; zero for no bound
	MaxAge  time.Duration // of records; zero for no bound
	Now     func() time.Time
	Log     *slog.Logger
	Brief   bool // the log will be closed in a moment, so Open makes others wait and not fail
}

var errClosed = errors.New("the audit log is closed")

// buffer holds the fields of a usual record, which are built before taking the lock.
type buffer [1024]byte

// Log is the writing side of the log. It is safe for concurrent use.
type Log struct {
	dataDir string
	options Options
	lock    *flock.Flock  // held by the writer
	turn    *flock.Flock  // held while opening, and by a brief writer throughout
	wake    chan struct{} // asks for upkeep ahead of time
	stop    chan struct{}
	upkeep  sync.WaitGroup
	buffers sync.Pool // of *buffer

	mu      sync.Mutex
	sealer  *sealer
	ids     idSource
	head    digest
	line    []byte
	file    *os.File
	current extent
	started time.Time // when the current segment was
	latest  time.Time // no record in the current segment is later
	running running
	spent   bool     // the current segment takes no more records
	earlier []extent // the other segments that are kept, oldest first
	oldest  int64    // the anchor
	pending chores
	closed  bool

	writeErr error
	syncErr  error
	refused  int // records, since the last report of them
}

// Decide records a decision and sets its ID and Time. When it returns nil, the
// record survives the end of the process.
func (l *Log) Decide(d *Decision) error {
	buf := l.buffers.Get().(*buffer)
	defer l.buffers.Put(buf)
	fields := d.appendFields(buf[:0])
	l.mu.Lock()
	defer l.mu.Unlock()
	id, now, err := l.append(typeDecision, fields)
	if err == nil && d.Decision == Allow {
		l.running.add(id)
	}
	d.ID, d.Time = string(id[:]), now
	return err
}

// Conclude records what became of an allowed call.
func (l *Log) Conclude(o *Outcome) error {
	buf := l.buffers.Get().(*buffer)
	defer l.buffers.Put(buf)
	fields := o.appendFields(buf[:0])
	l.mu.Lock()
	defer l.mu.Unlock()
	_, _, err := l.append(typeOutcome, fields)
	l.running.remove(o.Decision)
	return err
}

// Note records an administrative act.
func (l *Log) Note(a *Act) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, _, err := l.append(typeAct, a.appendFields(nil))
	return err
}

// Err is the standing failure to write, if there is one. It clears by itself
// within a second of its cause, whether or not records arrive.
func (l *Log) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return cmp.Or(l.syncErr, l.writeErr)
}

// Close syncs the log and lets another process write it.
func (l *Log) Close() error {
	l.mu.Lock()
	closed := l.closed
	l.closed = true
	l.mu.Unlock()
	if closed {
		return nil
	}
	close(l.stop)
	l.upkeep.Wait()
	l.flush()
	for _, file := range l.pending.retired {
		file.Close()
	}
	return errors.Join(l.syncErr, l.file.Close(), l.lock.Unlock(), l.turn.Unlock())
}

// append writes a record or counts it as refused. The caller holds mu.
func (l *Log) append(kind string, fields []byte) (id, time.Time, error) {
	now := l.now()
	if l.closed {
		return l.ids.next(now), now, errClosed
	}
	id, err := l.write(now, kind, fields)
	if err != nil {
		l.refused++
	}
	return id, now, err
}

func (l *Log) now() time.Time { return l.options.Now().UTC().Truncate(time.Microsecond) }

// write adds one record, in a new segment if need be. The caller holds mu.
func (l *Log) write(now time.Time, kind string, fields []byte) (id, error) {
	err := l.syncErr
	if err == nil && (l.spent || l.isFull(len(fields)) || l.latest.Sub(now) > clockSlack) {
		err = l.rotate(now)
	}
	id := l.ids.next(now)
	if err == nil {
		err = l.put(l.file, &l.current, id, now, kind, fields)
	}
	if err != nil && l.writeErr == nil {
		l.options.Log.Error("the audit log cannot be written; calls are denied until it can", "error", err)
	}
	l.writeErr = err
	return id, err
}

// put extends the chain by one system call, or leaves it as it was.
func (l *Log) put(file *os.File, at *extent, id id, now time.Time, kind string, fields []byte) error {
	var next digest
	l.line, next = l.sealer.seal(l.line, l.head, id, now, kind, fields)
	if _, err := file.WriteAt(l.line, at.size); err != nil {
		// Should this fail too, the rest has no newline: readers ignore it, and
		// the next record overwrites it.
		_ = file.Truncate(at.size)
		return fmt.Errorf("writing the audit log: %w", err)
	}
	l.head = next
	at.size += int64(len(l.line))
	at.last = now
	if now.After(l.latest) {
		l.latest = now
	}
	l.pending.sync = true
	return nil
}
