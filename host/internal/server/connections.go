package server

import (
	"context"
	"crypto/tls"
	"math"
	"net"
	"net/http"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/grant"
)

// maxUnauthenticated bounds a listener's unfinished requests that have shown no good
// token. Over HTTP/2 one connection can leave hundreds of answers unread.
const maxUnauthenticated = 2048

// crowded is the number of goroutines from which an agent's unread answers count
// as unauthenticated too. HTTP/2 keeps one for each, out of our sight, after its handler
// has returned; waiting for an answer to be taken costs a frame, so it is not always done.
const crowded = 2048

// connections bounds a listener's connections. When it is full, one that serves no
// agent makes room, so that slow unauthenticated clients cannot lock agents out.
type connections struct {
	limit           int
	unauthenticated atomic.Int64

	mu   sync.Mutex
	open map[net.Conn]*connection
}

type connection struct {
	net.Conn
	table           *connections
	opened          time.Time
	lastAgent       atomic.Int64 // when an agent's request last ended, in Unix time; 0 if none has
	agents          atomic.Int64 // running requests that have shown a good token
	unauthenticated atomic.Int64 // the other running requests
}

// visit is one request's context, and whose that request has turned out to be.
type visit struct {
	context.Context
	conn  *connection
	agent bool
}

type (
	connectionKey struct{}
	visitKey      struct{}
)

func (v *visit) Value(key any) any {
	if key == (visitKey{}) {
		return v
	}
	return v.Context.Value(key)
}

func newConnections(limit int) *connections {
	return &connections{limit: limit, open: map[net.Conn]*connection{}}
}

// admit is the server's ConnContext.
func (t *connections) admit(ctx context.Context, conn net.Conn) context.Context {
	c := &connection{Conn: conn, table: t, opened: time.Now()}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.open[conn] = c; len(t.open) > t.limit {
		t.evict(func(a, b *connection) bool {
			worthA, worthB := a.worth(c), b.worth(c)
			return worthA < worthB || worthA == worthB && a.opened.Before(b.opened)
		})
	}
	return context.WithValue(ctx, connectionKey{}, c)
}

// worth ranks who goes first: unauthenticated clients, agents by how long they have been idle,
// the newcomer, and never a busy agent.
func (c *connection) worth(newcomer *connection) int64 {
	switch {
	case c.agents.Load() > 0:
		return math.MaxInt64
	case c == newcomer:
		return math.MaxInt64 - 1
	}
	return c.lastAgent.Load()
}

// evict closes the connection that comes first. The caller holds the lock.
func (t *connections) evict(before func(a, b *connection) bool) {
	var first *connection
	for _, c := range t.open {
		if first == nil || before(c, first) {
			first = c
		}
	}
	if first == nil {
		return
	}
	delete(t.open, first.Conn)
	raw := first.Conn
	if secure, ok := raw.(*tls.Conn); ok {
		raw = secure.NetConn() // a TLS goodbye could block
	}
	raw.Close()
}

// track is the server's ConnState.
func (t *connections) track(conn net.Conn, state http.ConnState) {
	if state == http.StateClosed {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.open, conn)
	}
}

// shed closes the connection with the most unauthenticated requests, unless those that were
// closed already account for the excess.
func (t *connections) shed() {
	t.mu.Lock()
	defer t.mu.Unlock()
	var remaining int64
	for _, c := range t.open {
		remaining += c.unauthenticated.Load()
	}
	if remaining > maxUnauthenticated {
		t.evict(func(a, b *connection) bool { return a.unauthenticated.Load() > b.unauthenticated.Load() })
	}
}

// guard counts each request as unauthenticated until it shows a good token, or its
// answer has been taken.
func (t *connections) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := &visit{Context: r.Context(), conn: r.Context().Value(connectionKey{}).(*connection)}
		if v.conn.countUnauthenticated(1) > maxUnauthenticated {
			t.shed()
		}
		defer v.end()
		if next.ServeHTTP(w, r.WithContext(v)); r.ProtoMajor == 2 && (!v.agent || runtime.NumGoroutine() > crowded) {
			if v.agent && v.endAsAgent() > maxUnauthenticated {
				t.shed()
			}
			_ = http.NewResponseController(w).Flush() // blocks for as long as the client does not read
		}
	})
}

func (c *connection) countUnauthenticated(n int64) (inAll int64) {
	c.unauthenticated.Add(n)
	return c.table.unauthenticated.Add(n)
}

func (v *visit) end() {
	if !v.agent {
		v.conn.countUnauthenticated(-1)
		return
	}
	v.conn.lastAgent.Store(time.Now().Unix())
	v.conn.agents.Add(-1)
}

// endAsAgent counts what is left of an agent's request as unauthenticated.
func (v *visit) endAsAgent() (unauthenticated int64) {
	v.end()
	v.agent = false
	return v.conn.countUnauthenticated(1)
}

// recognise authenticates a request, which then counts as an agent's.
func (s *Server) recognise(r *http.Request, token string) (*grant.Grant, error) {
	grant, err := s.authenticate(r, token)
	if v := r.Context().Value(visitKey{}).(*visit); err == nil && !v.agent {
		v.agent = true
		v.conn.agents.Add(1)
		v.conn.countUnauthenticated(-1)
	}
	return grant, err
}
