package upstream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
)

// linkKey says whom a link serves. Fields that its isolation ignores are empty.
type linkKey struct{ upstream, grant, session string }

// link is the place of one connection. It outlives the connection's restarts,
// and so keeps the listeners and the back-off. The pool's lock guards it.
type link struct {
	pool      *Pool
	key       linkKey
	server    *server // nil once the upstream is no longer configured
	conn      *conn   // nil until it is needed
	listeners map[*Listener]struct{}

	failures int // in a row
	fault    error
	retryAt  time.Time
}

const (
	firstBackoff = 250 * time.Millisecond
	maxBackoff   = 30 * time.Second
	stableAfter  = 10 * time.Second // a connection that lived this long was not in a crash loop
)

// link finds or makes the link for a route. The caller holds the lock.
func (p *Pool) link(r *Route) (*link, error) {
	s := p.servers[r.Upstream]
	if p.closed {
		return nil, errStopping
	}
	if s == nil {
		return nil, errors.New("it is not configured")
	}
	if r.Grant != "" && p.purging[r.Name] > 0 {
		return nil, errors.New("this grant's folders are being purged; try again")
	}
	key := linkKey{upstream: r.Upstream}
	if s.Isolation != config.IsolateShared {
		key.grant = r.Grant
	}
	if s.Isolation == config.IsolateSession {
		key.session = r.Session
	}
	l := p.links[key]
	if l == nil {
		l = &link{pool: p, key: key, server: s, listeners: map[*Listener]struct{}{}}
		p.links[key] = l
	}
	return l, nil
}

// acquire returns the route's connection once it has shaken hands. The caller
// must release it.
func (p *Pool) acquire(ctx context.Context, r *Route) (*conn, error) {
	c, err := p.joinOrEvict(r)
	if err != nil {
		return nil, notSent{err}
	}
	select {
	case <-c.started:
		err = c.startErr
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		c.release()
		return nil, notSent{err}
	}
	return c, nil
}

// join may stop idle to make room. Without room, its error is errFull.
func (p *Pool) join(r *Route, idle *candidate) (*conn, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	l, err := p.link(r)
	if err != nil {
		return nil, err
	}
	if l.conn == nil {
		if wait := time.Until(l.retryAt); l.failures > 0 && wait > 0 {
			return nil, fmt.Errorf("%w; it can be started again in %s", l.fault, wait.Round(10*time.Millisecond))
		}
		previous, err := p.makeRoom(l, r, idle)
		if err != nil {
			l.prune()
			return nil, err
		}
		l.conn = newConn(l, r)
		p.launch(l.conn, previous)
	}
	if rules, ok := r.Opener.(interface{ KeepsState() bool }); ok && !l.conn.shared && rules.KeepsState() {
		l.conn.keepsState = true
	}
	l.conn.users++
	return l.conn, nil
}

func (c *conn) release() {
	p := c.link.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	c.users--
	c.lastUsed = time.Now()
	if c.users == 0 && c.retired != nil {
		c.stop(c.retired)
	}
}

// retire takes the connection out of use, and stops it once its calls have ended.
func (l *link) retire(cause error) {
	if c := l.conn; c != nil {
		l.conn, c.retired = nil, cause
		if c.users == 0 {
			c.stop(cause)
		}
	}
	l.prune()
}

// interrupt takes the connection out of use, and stops it under its running calls.
func (c *conn) interrupt(cause error) {
	if l := c.link; l.conn == c {
		l.conn = nil
		l.prune()
	}
	c.stop(cause)
}

// prune forgets a link that holds nothing worth keeping.
func (l *link) prune() {
	backingOff := l.failures > 0 && time.Since(l.retryAt) < stableAfter
	if l.conn == nil && len(l.listeners) == 0 && !backingOff && l.pool.links[l.key] == l {
		delete(l.pool.links, l.key)
	}
}

// lost takes a failed connection out of use and fails its pending calls. The
// first failure of one that had started costs no wait.
func (c *conn) lost(cause error) {
	l := c.link
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	defer c.stop(cause)
	if l.conn != c {
		return
	}
	l.conn = nil
	c.log.Warn("upstream failed", "error", cause)
	if time.Since(c.born) > stableAfter && c.startErr == nil {
		l.failures = 0
	}
	l.failures++
	wait := min(firstBackoff<<min(l.failures-1, 10), maxBackoff)
	if l.failures == 1 && c.startErr == nil {
		wait = 0
	}
	l.fault, l.retryAt, c.server.fault = cause, time.Now().Add(wait), cause
	time.AfterFunc(wait+stableAfter, func() {
		l.pool.mu.Lock()
		defer l.pool.mu.Unlock()
		l.prune()
	})
}

// forget takes a connection out of use that the upstream no longer knows.
func (c *conn) forget(cause error) {
	c.link.pool.mu.Lock()
	defer c.link.pool.mu.Unlock()
	if c.link.conn == c {
		c.link.retire(cause)
	}
}

// retireIfIdle returns how long to wait before asking again.
func (c *conn) retireIfIdle() time.Duration {
	keeps := c.link.pool.Processes.Keeps(c.id)
	c.link.pool.mu.Lock()
	defer c.link.pool.mu.Unlock()
	timeout := c.server.IdleTimeout
	if keeps || c.users > 0 || c.link.conn != c {
		return timeout
	}
	if left := timeout - time.Since(c.lastUsed); left > 0 {
		return left
	}
	c.link.retire(errors.New("it was idle"))
	return timeout
}
