// Package relay is a stdio MCP server that passes every message to a gateway
// over Streamable HTTP. It judges nothing: that is the gateway's job.
package relay

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

const (
	maxLine    = 64 << 20
	maxDepth   = config.MaxJSONDepth
	maxPending = 1024

	noticeTimeout  = 30 * time.Second
	cancelAttempts = 4
)

type relay struct {
	Gateway
	log     *slog.Logger
	stop    context.CancelCauseFunc
	out     io.Writer
	writing sync.Mutex // guards out
	session session
	tools   toolSchemas

	turn  chan struct{} // closed once earlier handshakes and notifications have been delivered
	slots chan struct{}
	work  sync.WaitGroup // what must finish before the relay ends

	listening sync.Once
	listener  sync.WaitGroup

	mu        sync.Mutex
	pending   map[string]*pending      // the client's requests, by id
	questions map[string]rawjson.Value // ids of the gateway's requests that the client has yet to answer
	inputOver bool
}

// pending is a request that has no answer yet.
type pending struct {
	message   *wire.Message
	hangUp    context.CancelFunc
	ended     <-chan struct{}
	cancelled atomic.Bool
}

// Run relays until in ends and every answer that is owed has been written, or until ctx ends.
func Run(ctx context.Context, gateway Gateway, in io.Reader, out io.Writer, log *slog.Logger) error {
	ctx, stop := context.WithCancelCause(ctx)
	r := &relay{
		Gateway: gateway, log: log, stop: stop, out: out,
		turn: make(chan struct{}), slots: make(chan struct{}, maxPending),
		pending: map[string]*pending{}, questions: map[string]rawjson.Value{},
	}
	close(r.turn)
	err := r.readInput(ctx, in)
	r.endInput(ctx)
	r.work.Wait()
	stop(nil)
	r.listener.Wait()
	r.Client.End(r.session.current())
	if cause := context.Cause(ctx); !errors.Is(cause, context.Canceled) {
		return cause
	}
	return err
}

// dispatch never waits for the network, so that a slow call holds up no other.
func (r *relay) dispatch(ctx context.Context, m *wire.Message) {
	switch {
	case m.IsRequest():
		r.startRequest(ctx, m)
	case m.Method == wire.Cancelled:
		r.cancel(ctx, m)
	case m.Method != "":
		r.start(m, true, func() {
			if r.notify(ctx, m) && m.Method == wire.Initialized {
				r.listening.Do(func() { r.listener.Go(func() { r.listen(ctx) }) })
			}
		})
	default:
		r.mu.Lock()
		delete(r.questions, key(m.ID))
		r.mu.Unlock()
		r.start(m, false, func() { r.notify(ctx, m) })
	}
}

// start runs send in its turn, and reports false if too much is pending.
// If leads is set, later messages wait for it.
func (r *relay) start(m *wire.Message, leads bool, send func()) bool {
	select {
	case r.slots <- struct{}{}:
	default:
		r.refuse(m, wire.Errorf(wire.CodePastBound, "toolgate relay already has %d messages in flight; retry when some are answered", maxPending))
		return false
	}
	turn, done := r.turn, make(chan struct{})
	if leads {
		r.turn = done
	}
	r.work.Go(func() {
		<-turn
		send()
		close(done)
		<-r.slots
	})
	return true
}

func (r *relay) startRequest(ctx context.Context, m *wire.Message) {
	ctx, hangUp := context.WithCancel(ctx)
	p, id := &pending{message: m, hangUp: hangUp, ended: ctx.Done()}, key(m.ID)
	r.mu.Lock()
	r.pending[id] = p
	r.mu.Unlock()
	forget := func() {
		hangUp()
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.pending[id] == p { // the client may have used the id again
			delete(r.pending, id)
		}
	}
	started := r.start(m, m.Method == wire.Initialize, func() {
		defer forget()
		if p.cancelled.Load() { // while it waited for its turn
			return
		}
		switch reply, err := r.request(ctx, m); {
		case ctx.Err() != nil || p.cancelled.Load(): // a cancelled request gets no answer
		case err != nil:
			r.refuse(m, err)
		default:
			r.write(&wire.Message{ID: m.ID, Reply: reply})
		}
	})
	if !started {
		forget()
	}
}

func (r *relay) request(ctx context.Context, m *wire.Message) (wire.Reply, error) {
	switch {
	case modernVersion(m) != "":
		return r.requestModern(ctx, m)
	case m.Method == wire.Initialize:
		return r.initialize(ctx, m)
	}
	return r.sendInSession(ctx, m)
}

// cancel hangs up, which is all that the modern era needs. In the legacy era a
// dropped connection cancels nothing, so the notification goes first.
func (r *relay) cancel(ctx context.Context, m *wire.Message) {
	r.mu.Lock()
	p := r.pending[key(m.Params.Get("requestId"))]
	r.mu.Unlock()
	if p == nil {
		return
	}
	p.cancelled.Store(true)
	if modernVersion(p.message) != "" || !r.start(m, false, func() { r.cancelLegacy(ctx, m, p) }) {
		p.hangUp()
	}
}

// cancelLegacy repeats the notification while the request goes on: it may have
// overtaken the request, and then meant nothing to the gateway.
func (r *relay) cancelLegacy(ctx context.Context, m *wire.Message, p *pending) {
	defer p.hangUp()
	for range cancelAttempts {
		if !r.notify(ctx, m) {
			return
		}
		select {
		case <-p.ended:
			return
		case <-time.After(firstPause):
		}
	}
}

// notify sends a message that has no answer, and reports whether it arrived.
func (r *relay) notify(ctx context.Context, m *wire.Message) bool {
	ctx, cancel := context.WithTimeout(ctx, noticeTimeout)
	defer cancel()
	reply, err := r.request(ctx, m)
	if err == nil {
		err = reply.Err()
	}
	if err != nil {
		r.log.Warn("a message was not delivered", "method", m.Method, "error", err)
	}
	return err == nil
}

func (r *relay) refuse(m *wire.Message, err error) {
	r.log.Warn("a message failed", "method", m.Method, "error", err)
	if !m.IsRequest() {
		return
	}
	if _, coded := errors.AsType[*wire.Error](err); !coded {
		err = wire.Errorf(wire.CodeUnavailable, "toolgate relay: %v", err)
	}
	r.write(&wire.Message{ID: m.ID, Reply: wire.Failure(err)})
}

// deliver passes on a request or notification from the gateway.
func (r *relay) deliver(ctx context.Context, m *wire.Message) {
	if m.Method == wire.ToolsChanged {
		r.tools.Clear()
	}
	r.mu.Lock()
	unanswerable := m.IsRequest() && r.inputOver
	if m.IsRequest() {
		r.questions[key(m.ID)] = m.ID
	} else if m.Method == wire.Cancelled {
		delete(r.questions, key(m.Params.Get("requestId")))
	}
	r.mu.Unlock()
	if unanswerable {
		r.decline(ctx, m.ID)
		return
	}
	r.write(m)
}

// endInput ends what would otherwise wait for the client for ever.
func (r *relay) endInput(ctx context.Context) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.inputOver = true
	for _, p := range r.pending {
		if p.message.Method == wire.Listen {
			p.hangUp()
		}
	}
	for _, id := range r.questions {
		r.work.Go(func() { r.decline(ctx, id) })
	}
}

func (r *relay) decline(ctx context.Context, id rawjson.Value) {
	r.notify(ctx, &wire.Message{ID: id, Reply: wire.Failure(wire.Errorf(mcp.INTERNAL_ERROR, "the client has closed its input, so it cannot answer"))})
}

// key is the same for every spelling of an id.
func key(id rawjson.Value) string {
	if id.Kind() == rawjson.String {
		return `"` + id.Text()
	}
	return string(id)
}
