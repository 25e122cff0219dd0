package upstream

import (
	"bufio"
	"context"
	"io"
	"runtime"
	"syscall"

	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// maxBatch is what a pipe holds.
const maxBatch = 64 << 10

// lineWriter writes a server's input without blocking a sender. A failed write needs
// no report: the server has gone, which its reader finds out.
type lineWriter struct {
	ended    context.Context
	to       io.Writer
	tryFlush func()        // writes what it can without blocking
	turn     chan struct{} // held throughout a write, so that a line that waits for it was certainly not sent
	batch    []byte        // guarded by turn
}

func newLineWriter(ended context.Context, to io.Writer) *lineWriter {
	w := &lineWriter{ended: ended, to: to, turn: make(chan struct{}, 1), tryFlush: func() {}}
	if file, ok := to.(syscall.Conn); ok {
		raw, _ := file.SyscallConn() // which fails only for a nil file
		write := w.writeWhatFits
		w.tryFlush = func() { _ = raw.Write(write) }
	}
	return w
}

// send writes a line at once if it is alone. Among other calls it joins a batch, which
// spares the gateway and the server a system call for each line.
func (w *lineWriter) send(ctx context.Context, m *wire.Message, alone bool) error {
	if w.ended.Err() != nil {
		return notSent{context.Cause(w.ended)}
	}
	if ctx.Err() != nil {
		return notSent{context.Cause(ctx)}
	}
	select {
	case w.turn <- struct{}{}:
	case <-w.ended.Done():
		return notSent{context.Cause(w.ended)}
	case <-ctx.Done():
		return notSent{context.Cause(ctx)}
	}
	if len(w.batch)+m.Size() > maxBatch {
		go w.flushWith(m.Parts("", "\n"))
		return nil
	}
	first := len(w.batch) == 0
	if w.batch = append(m.Append(w.batch), '\n'); first && alone {
		w.tryFlush()
	}
	if first && len(w.batch) > 0 {
		go w.flushSoon()
	}
	<-w.turn
	return nil
}

func (w *lineWriter) writeWhatFits(fd uintptr) (done bool) {
	n, _ := syscall.Write(int(fd), w.batch) // the file does not block
	w.batch = append(w.batch[:0], w.batch[max(n, 0):]...)
	return true
}

// flushSoon first lets the senders that are ready to run add their lines.
func (w *lineWriter) flushSoon() {
	runtime.Gosched()
	if w.turn <- struct{}{}; len(w.batch) > 0 {
		_, _ = w.to.Write(w.batch)
	}
	w.batch = w.batch[:0]
	<-w.turn
}

// flushWith takes over its sender's turn.
func (w *lineWriter) flushWith(line wire.Parts) {
	buffered := bufio.NewWriter(w.to)
	_, _ = buffered.Write(w.batch)
	_, _ = line.WriteTo(buffered)
	_ = buffered.Flush()
	w.batch = w.batch[:0]
	<-w.turn
}
