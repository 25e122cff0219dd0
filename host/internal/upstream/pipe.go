package upstream

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"sync"
	"syscall"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
	"github.com/toolgate-mcp/toolgate/host/internal/wire/budget"
)

// pipe is the stdio transport: one message a line, many requests at once.
type pipe struct {
	conn     *conn
	ended    context.Context
	shutdown func()

	in        *bufio.Writer // empty between turns
	turn      chan struct{} // held throughout a write, so that a line that waits for it was certainly not sent
	line      bytes.Buffer  // what is left to write; guarded by turn
	writeSome func()        // writes as much of line as it can without blocking

	arrivals sync.Pool // of empty channels
	mu       sync.Mutex
	waiting  map[string]waiter
}

type waiter struct {
	arrived chan<- arrival
	claim   *budget.Claim
}

type arrival struct {
	reply wire.Reply
	err   error
	room  *budget.Hold
}

func newPipe(ended context.Context, c *conn, in io.Writer) *pipe {
	p := &pipe{conn: c, ended: ended, in: bufio.NewWriter(in), turn: make(chan struct{}, 1), writeSome: func() {}, waiting: map[string]waiter{}}
	p.arrivals.New = func() any { return make(chan arrival, 1) }
	if file, ok := in.(*os.File); ok {
		raw, _ := file.SyscallConn() // which fails only for a nil file
		write := func(fd uintptr) (done bool) {
			n, _ := syscall.Write(int(fd), p.line.Bytes()) // os.Pipe's files do not block
			p.line.Next(max(n, 0))
			return true
		}
		p.writeSome = func() { _ = raw.Write(write) }
	}
	return p
}

func (p *pipe) close() { p.shutdown() }

// pipeCapacity is the most that one write can be expected to take.
const pipeCapacity = 64 << 10

// send writes on the caller's goroutine, and leaves to another what would block.
func (p *pipe) send(ctx context.Context, m *wire.Message) error {
	if err := cmp.Or(context.Cause(p.ended), context.Cause(ctx)); err != nil {
		return notSent{err}
	}
	select {
	case p.turn <- struct{}{}:
	case <-p.ended.Done():
		return notSent{context.Cause(p.ended)}
	case <-ctx.Done():
		return notSent{context.Cause(ctx)}
	}
	if m.Size() > pipeCapacity {
		go p.finishTurn(m.Parts("", "\n"))
		return nil
	}
	p.line.Reset()
	p.line.Write(append(m.Append(p.line.AvailableBuffer()), '\n'))
	if p.writeSome(); p.line.Len() > 0 {
		go p.finishTurn(&p.line)
	} else {
		<-p.turn
	}
	return nil
}

// finishTurn reports no failed write: the server has gone, which its reader finds out.
func (p *pipe) finishTurn(rest io.WriterTo) {
	_, _ = rest.WriteTo(p.in)
	_ = p.in.Flush()
	<-p.turn
}

func (p *pipe) roundTrip(ctx context.Context, x *exchange) (wire.Reply, error) {
	arrived := p.arrivals.Get().(chan arrival)
	defer p.arrivals.Put(arrived) // a wait is settled once, and that has been received
	p.mu.Lock()
	p.waiting[x.id] = waiter{arrived, x.claim}
	p.mu.Unlock()
	err := p.send(ctx, &x.message)
	if err == nil {
		select {
		case a := <-arrived:
			return a.reply, a.err
		case <-p.ended.Done():
			err = context.Cause(p.ended)
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	p.settle([]byte(x.id), arrival{err: err}) // loses to a reply that came at the last moment
	a := <-arrived
	return a.reply, a.err
}

// settle ends a wait, and hands the reply's room to its call. If that call's grant
// has none, the call fails at once: the reader may serve other grants too.
func (p *pipe) settle(id []byte, a arrival) {
	p.mu.Lock()
	w, awaited := p.waiting[string(id)]
	delete(p.waiting, string(id))
	p.mu.Unlock()
	if err := w.claim.Add(a.room); err != nil {
		a = arrival{err: p.conn.explainBound(err)}
	}
	if awaited {
		w.arrived <- a
	}
}

// read takes in the server's output until it ends.
func (p *pipe) read(out io.Reader) {
	lines := bufio.NewReaderSize(out, 32<<10)
	in := p.conn.newInbox(p.ended, p, nil)
	for {
		line, err := p.readLine(lines, &in)
		p.take(line, &in)
		in.Release()
		if err != nil {
			return
		}
	}
}

// readLine returns nothing for a line past a bound, whose call it fails.
func (p *pipe) readLine(lines *bufio.Reader, in *inbox) ([]byte, error) {
	for line := (wire.Buffer{Room: in}); ; {
		chunk, err := lines.ReadSlice('\n')
		refusal := wire.ErrTooLarge
		if line.Len()+int64(len(chunk)) <= p.conn.bounds().ResponseSize {
			refusal = line.Add(chunk)
		}
		if refusal != nil {
			in.Release()
			return nil, p.skipLine(lines, append(line.Parts(), chunk), err, cmp.Or(p.conn.explainBound(refusal), refusal))
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line.Bytes(), err
		}
	}
}

// skipLine reads past the rest of a line, of which the last read ended with err.
func (p *pipe) skipLine(lines *bufio.Reader, read [][]byte, err, refusal error) error {
	const overlap = 128 // longer than an id, which may straddle two chunks
	var window []byte
	search := func(chunk []byte) {
		window = append(append(window[:0], window[max(0, len(window)-overlap):]...), chunk...)
		p.failNamed(window, refusal)
	}
	for _, chunk := range read {
		search(chunk)
	}
	for errors.Is(err, bufio.ErrBufferFull) {
		var chunk []byte
		chunk, err = lines.ReadSlice('\n')
		search(chunk)
	}
	return err
}

// take handles one line. Servers also print banners, logs and sandbox output,
// which are skipped unlogged, since they may quote arguments.
func (p *pipe) take(line []byte, in *inbox) {
	line = bytes.TrimSpace(line)
	glued := !bytes.HasPrefix(line, []byte("{"))
	if glued { // output without a line end may run into a reply
		at := bytes.Index(line, []byte(`{"jsonrpc"`))
		if at < 0 {
			return
		}
		line = line[at:]
	}
	m, err := wire.ReadUpstream(line, p.conn.bounds().JSONDepth)
	switch {
	case errors.Is(err, wire.ErrNotMessage):
	case err != nil && !glued:
		p.failNamed(line, errUnreadable(err))
	case err != nil:
	case m.Method == "" && m.ID.Kind() != rawjson.String: // no id of ours
	case m.Method == "":
		p.settle(rawjson.Unquote(m.ID), arrival{reply: m.Reply, room: in.Take()})
	case !glued && !bytes.HasPrefix(m.ID, []byte(`"`+idPrefix)): // not an echo of our own request
		in.Receive(m)
	}
}

func errUnreadable(err error) error {
	return fmt.Errorf("its reply cannot be read safely: %s", diag.Clip(err.Error(), 200))
}

var idMember = regexp.MustCompile(`"id": ?"(` + idPrefix + `[A-Z2-7]+)"`)

// failNamed fails the call that an unusable line answers, which would otherwise
// wait for its timeout.
func (p *pipe) failNamed(line []byte, err error) {
	for _, match := range idMember.FindAllSubmatch(line, 8) {
		p.settle(match[1], arrival{err: err})
	}
}

// startBuiltin runs a server inside the gateway.
func startBuiltin(ended context.Context, fail context.CancelCauseFunc, c *conn) (transport, error) {
	serve := c.link.pool.builtins[c.server.Builtin]
	if serve == nil {
		return nil, fmt.Errorf("there is no builtin server %q", c.server.Builtin)
	}
	stdinReader, stdin := io.Pipe()
	stdout, stdoutWriter := io.Pipe()
	p := newPipe(ended, c, stdin)
	var running sync.WaitGroup
	running.Go(func() { p.read(stdout) })
	running.Go(func() {
		fail(errors.Join(errors.New("it stopped"), serve(ended, stdinReader, stdoutWriter)))
		stdinReader.Close()
		stdoutWriter.Close()
	})
	p.shutdown = func() {
		stdin.Close()
		running.Wait()
	}
	return p, nil
}
