package server

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/auth"
)

// maxStrangerRequests bounds the unfinished requests of all connections that have
// shown no token. Over HTTP/2 one connection can leave hundreds of answers unread.
const maxStrangerRequests = 2048

// connections bounds a listener's connections. When it is full, one that has shown
// no token or is idle makes room, so that slow strangers cannot lock agents out.
type connections struct {
	limit int

	mu       sync.Mutex
	open     map[net.Conn]*connection
	requests int // of strangers
}

type connection struct {
	net.Conn
	table *connections
	known atomic.Bool // it has shown a good token

	// Guarded by the table's lock.
	since    time.Time // when it opened, or became idle
	idle     bool
	requests int // unfinished, while it is a stranger
}

type connectionKey struct{}

func newConnections(limit int) *connections {
	return &connections{limit: limit, open: map[net.Conn]*connection{}}
}

// admit is the server's ConnContext.
func (t *connections) admit(ctx context.Context, conn net.Conn) context.Context {
	c := &connection{Conn: conn, table: t, since: time.Now()}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.open[conn] = c; len(t.open) > t.limit {
		t.evict(func(a, b *connection) bool {
			if a.worth(c) != b.worth(c) {
				return a.worth(c) < b.worth(c)
			}
			return a.since.Before(b.since)
		})
	}
	return context.WithValue(ctx, connectionKey{}, c)
}

// worth ranks who goes first: strangers, idle agents, the newcomer, and never a busy agent.
func (c *connection) worth(newcomer *connection) int {
	switch {
	case c == newcomer:
		return 2
	case !c.known.Load():
		return 0
	case c.idle:
		return 1
	}
	return 3
}

func (t *connections) evict(before func(a, b *connection) bool) {
	var first *connection
	for _, c := range t.open {
		if first == nil || before(c, first) {
			first = c
		}
	}
	t.forget(first)
	raw := first.Conn
	if secure, ok := raw.(*tls.Conn); ok {
		raw = secure.NetConn() // a TLS goodbye could block
	}
	raw.Close()
}

func (t *connections) forget(c *connection) {
	t.requests, c.requests = t.requests-c.requests, 0
	delete(t.open, c.Conn)
}

// track is the server's ConnState.
func (t *connections) track(conn net.Conn, state http.ConnState) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch c := t.open[conn]; {
	case c == nil:
	case state == http.StateClosed:
		t.forget(c)
	default:
		if c.idle = state == http.StateIdle; c.idle && c.known.Load() {
			c.since = time.Now()
		}
	}
}

// guard counts a stranger's request until its answer has been taken.
func (t *connections) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := r.Context().Value(connectionKey{}).(*connection)
		if c.known.Load() {
			next.ServeHTTP(w, r)
			return
		}
		c.count(1)
		defer c.count(-1)
		if next.ServeHTTP(w, r); r.ProtoMajor == 2 {
			_ = http.NewResponseController(w).Flush() // blocks for as long as the client does not read
		}
	})
}

func (c *connection) count(n int) {
	t := c.table
	t.mu.Lock()
	defer t.mu.Unlock()
	if c.known.Load() || t.open[c.Conn] != c {
		return
	}
	if c.requests, t.requests = c.requests+n, t.requests+n; t.requests > maxStrangerRequests {
		t.evict(func(a, b *connection) bool { return a.requests > b.requests })
	}
}

// vouchFor notes that a request's connection has shown a good token.
func vouchFor(r *http.Request) {
	c := r.Context().Value(connectionKey{}).(*connection)
	if c.known.Load() {
		return
	}
	t := c.table
	t.mu.Lock()
	defer t.mu.Unlock()
	c.known.Store(true)
	t.requests, c.requests = t.requests-c.requests, 0
}

// recognise authenticates a request, and vouches for its connection if it may.
func (s *Server) recognise(r *http.Request, token string) (*auth.Grant, error) {
	grant, err := s.authenticate(r, token)
	if err == nil {
		vouchFor(r)
	}
	return grant, err
}
