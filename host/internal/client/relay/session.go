package relay

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

const (
	firstPause    = 250 * time.Millisecond
	longestPause  = 15 * time.Second
	deleteTimeout = 2 * time.Second

	// handshakeTimeout leaves time for an upstream to start. Every later message waits for a handshake.
	handshakeTimeout = 2 * time.Minute
)

// session is what a legacy client has set up, kept so that it can be set up again.
type session struct {
	mu       sync.Mutex // held throughout a handshake
	header   http.Header
	hello    *wire.Message
	settings map[string]*wire.Message // the log level and subscriptions
}

// current is the session's headers, which are never changed in place.
func (s *session) current() http.Header {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.header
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
	reply, header, err := r.shakeHands(ctx, hello)
	if reply.Result != nil {
		r.session.header, r.session.hello, r.session.settings = header, hello, map[string]*wire.Message{}
	}
	return reply, err
}

func (r *relay) shakeHands(ctx context.Context, hello *wire.Message) (wire.Reply, http.Header, error) {
	reply, id, err := r.post(ctx, hello, nil)
	header := http.Header{}
	header.Set(mcp.HeaderProtocolVersion, reply.Result.Get("protocolVersion").Text())
	if id != "" {
		header.Set(mcp.HeaderSessionID, id)
	}
	return reply, header, err
}

// sendInSession repeats a message only after a 404, which the gateway gives before acting on it.
func (r *relay) sendInSession(ctx context.Context, m *wire.Message) (wire.Reply, error) {
	header := r.session.current()
	reply, _, err := r.post(ctx, m, header)
	if errors.Is(err, errSessionGone) && m.Method != "" { // an answer means nothing in another session
		if err = r.renew(ctx, header); err == nil {
			reply, _, err = r.post(ctx, m, r.session.current())
		}
	}
	if reply.Result != nil {
		r.session.remember(m)
	}
	return reply, err
}

// renew replaces a lost session, unless another request already has.
func (r *relay) renew(ctx context.Context, lost http.Header) error {
	s := &r.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.header.Get(mcp.HeaderSessionID) != lost.Get(mcp.HeaderSessionID) {
		return nil
	}
	ctx, cancel := boundHandshake(ctx)
	defer cancel()
	reply, header, err := r.shakeHands(ctx, s.hello)
	if err == nil {
		err = reply.Err()
	}
	if err == nil {
		_, _, err = r.post(ctx, &wire.Message{Method: wire.Initialized}, header)
	}
	if err != nil {
		return fmt.Errorf("the session is gone, and a new one could not be started: %w", err)
	}
	for _, setting := range s.settings {
		if reply, _, err := r.post(ctx, setting, header); reply.Result == nil {
			r.log.Warn("a setting was lost with the session", "method", setting.Method, "error", errors.Join(err, reply.Err()))
		}
	}
	if err := ctx.Err(); err != nil { // settings may be missing, so the next request starts over
		return err
	}
	s.header = header
	return nil
}

// listen keeps the session's stream open, for messages that belong to no request.
func (r *relay) listen(ctx context.Context) {
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		switch r.listenOnce(ctx) {
		case http.StatusOK:
			pause = firstPause
		case http.StatusMethodNotAllowed:
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}

// listenOnce returns the HTTP status, or 0. It reports no failure: the next request will.
func (r *relay) listenOnce(ctx context.Context) int {
	header := r.session.current()
	response, err := r.do(ctx, http.MethodGet, header, nil)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		_, _ = r.follow(ctx, response.Body)
	} else if response.StatusCode == http.StatusNotFound && header.Get(mcp.HeaderSessionID) != "" {
		_ = r.renew(ctx, header)
	}
	return response.StatusCode
}

func (r *relay) endSession(ctx context.Context) {
	header := r.session.current()
	if header.Get(mcp.HeaderSessionID) == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), deleteTimeout)
	defer cancel()
	if response, err := r.do(ctx, http.MethodDelete, header, nil); err == nil { // or else it expires by itself
		response.Body.Close()
	}
}
