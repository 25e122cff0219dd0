package audit

import (
	"cmp"
	"errors"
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
	Brief   bool // the log will be closed in a moment, so Open makes others wait and not fail; nothing is pruned
}

var errClosed = errors.New("the audit log is closed")

// Log is the writing side of the log. It is safe for concurrent use.
type Log struct {
	dataDir string
	options Options
	key     []byte
	lock    *flock.Flock  // held by the writer
	turn    *flock.Flock  // held while opening, and by a brief writer throughout
	wake    chan struct{} // asks for upkeep ahead of time
	crowded chan struct{} // asks the pruner for a round
	stop    chan struct{}
	upkeep  sync.WaitGroup
	entries sync.Pool // of *entry

	mu      sync.Mutex
	sealer  *sealer
	ids     idSource
	head    digest
	queue   []*entry
	queued  int64 // the bytes in the queue
	lines   []byte
	file    *os.File
	current extent
	latest  time.Time // no record in the current segment is later
	running running
	spent   bool     // the current segment takes no more records
	earlier []extent // the other segments that are kept, oldest first
	oldest  int64    // the anchor
	pending chores
	closing bool
	closed  bool

	earlierSize int64
	allowance   int64 // what a log that was opened past its bound may exceed it by, so that calls pass meanwhile
	wanted      int64 // the largest record that waits for room
	cramped     bool  // a write failed while the log was nearly full
	roomMade    sync.Cond
	pruning     bool // the pruner is at work on the earlier segments
	early       early

	pruneErr error
	writeErr error
	syncErr  error
	refused  int // records, since the last report of them
}

// Decide records a decision and sets its ID and Time. When it returns nil, the
// record survives the end of the process.
func (l *Log) Decide(d *Decision) error {
	e := l.newEntry(typeDecision)
	defer l.entries.Put(e)
	e.fields, e.starts = d.appendFields(e.room[:0]), d.AwaitsOutcome()
	err := l.append(e)
	d.ID, d.Time = string(e.id[:]), e.time
	return err
}

// Conclude records what became of an allowed call.
func (l *Log) Conclude(o *Outcome) error {
	e := l.newEntry(typeOutcome)
	defer l.entries.Put(e)
	e.fields, e.ends = o.appendFields(e.room[:0]), o.Decision
	return l.append(e)
}

// Note records an administrative act.
func (l *Log) Note(a *Act) error {
	return l.append(&entry{kind: typeAct, fields: a.appendFields(nil)})
}

// Err is the standing failure to write, if there is one. It clears by itself
// within a second of its cause, whether or not records arrive.
func (l *Log) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return cmp.Or(l.syncErr, l.writeErr, l.stuck())
}

// Close syncs the log and lets another process write it.
func (l *Log) Close() error {
	l.mu.Lock()
	closing := l.closing
	l.closing = true
	l.mu.Unlock()
	if closing {
		return nil
	}
	close(l.stop)
	l.upkeep.Wait()
	l.mu.Lock()
	l.early.warning.pause, l.early.act.pause = 0, 0
	l.announce(l.now())
	l.closed = true
	l.roomMade.Broadcast()
	l.mu.Unlock()
	l.flush()
	for _, file := range l.pending.retired {
		file.Close()
	}
	return errors.Join(l.syncErr, l.file.Close(), l.lock.Unlock(), l.turn.Unlock())
}

func (l *Log) now() time.Time { return l.options.Now().UTC().Truncate(time.Microsecond) }
