package relay

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/mcphttp"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

const (
	firstPause   = 250 * time.Millisecond
	longestPause = 15 * time.Second

	// handshakeTimeout leaves time for an upstream to start. Every later message waits for a handshake.
	handshakeTimeout = 2 * time.Minute
)

// session is what a legacy client has set up, kept so that it can be set up again.
type session struct {
	mu       sync.Mutex // held throughout a handshake
	settled  mcphttp.Session
	hello    *wire.Message
	settings map[string]*wire.Message // the log level and subscriptions
}

func (s *session) current() mcphttp.Session {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.settled
}

func (s *session) remember(m *wire.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch subscription := wire.Subscribe + " " + m.Params.Get("uri").Text(); {
	case s.hello == nil:
	case m.Method == wire.SetLogLevel:
		s.settings[m.Method] = m
	case m.Method == wire.Subscribe:
		s.settings[subscription] = m
	case m.Method == wire.Unsubscribe:
		delete(s.settings, subscription)
	}
}

func boundHandshake(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, handshakeTimeout, fmt.Errorf("the handshake was not answered within %s", handshakeTimeout))
}

func (r *relay) initialize(ctx context.Context, hello *wire.Message) (wire.Reply, error) {
	ctx, cancel := boundHandshake(ctx)
	defer cancel()
	r.session.mu.Lock()
	defer r.session.mu.Unlock()
	reply, settled, err := r.shakeHands(ctx, hello)
	if reply.Result != nil {
		r.session.settled, r.session.hello, r.session.settings = settled, hello, map[string]*wire.Message{}
	}
	return reply, err
}

func (r *relay) shakeHands(ctx context.Context, hello *wire.Message) (reply wire.Reply, settled mcphttp.Session, err error) {
	reply, err = r.post(ctx, hello, mcphttp.Session{Issued: func(id string) { settled.ID = id }})
	settled.Version = reply.Result.Get("protocolVersion").Text()
	return reply, settled, err
}

// sendInSession repeats a message only after a 404, which the gateway gives before acting on it.
func (r *relay) sendInSession(ctx context.Context, m *wire.Message) (wire.Reply, error) {
	settled := r.session.current()
	reply, err := r.post(ctx, m, settled)
	if errors.Is(err, errSessionGone) && m.Method != "" { // an answer means nothing in another session
		if err = r.renew(ctx, settled); err == nil {
			reply, err = r.post(ctx, m, r.session.current())
		}
	}
	if reply.Result != nil {
		r.session.remember(m)
	}
	return reply, err
}

// renew replaces a lost session, unless another request already has.
func (r *relay) renew(ctx context.Context, lost mcphttp.Session) error {
	s := &r.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.settled.ID != lost.ID {
		return nil
	}
	ctx, cancel := boundHandshake(ctx)
	defer cancel()
	reply, settled, err := r.shakeHands(ctx, s.hello)
	if err == nil {
		err = reply.Err()
	}
	if err == nil {
		_, err = r.post(ctx, &wire.Message{Method: wire.Initialized}, settled)
	}
	if err != nil {
		return fmt.Errorf("the session is gone, and a new one could not be started: %w", err)
	}
	for _, setting := range s.settings {
		if reply, err := r.post(ctx, setting, settled); reply.Result == nil {
			r.log.Warn("a setting was lost with the session", "method", setting.Method, "error", errors.Join(err, reply.Err()))
		}
	}
	if err := ctx.Err(); err != nil { // settings may be missing, so the next request starts over
		return err
	}
	s.settled = settled
	return nil
}

// listen keeps the session's stream open, for messages that belong to no request.
// It reports no failure: the next request will.
func (r *relay) listen(ctx context.Context) {
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		settled := r.session.current()
		err := r.Client.Listen(ctx, settled, &wire.Bookmark{}, r.inbox(ctx), func() { pause = firstPause })
		switch refusal, refused := errors.AsType[*mcphttp.Refusal](err); {
		case refused && refusal.Code == http.StatusMethodNotAllowed:
			return
		case refused && refusal.SessionGone:
			_ = r.renew(ctx, settled)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}
