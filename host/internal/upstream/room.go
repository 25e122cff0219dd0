package upstream

import (
	"errors"
	"slices"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// refusalLogInterval is the least time between two log records of an upstream's refusals.
const refusalLogInterval = time.Minute

var (
	errFull    = errors.New("bounds.processes is reached")
	errEvicted = errors.New("it was idle, and another needed its place")
)

// refusals counts an upstream's requests that found no room.
type refusals struct {
	count        int
	last, logged time.Time
}

// candidate is a process as it was when it was seen to be idle.
type candidate struct {
	*conn
	idleSince time.Time
}

// evictable reports whether stopping the process would lose nothing but its handles. The caller holds the lock.
func (c *conn) evictable() bool { return c.users == 0 && !c.keepsState && c.link.conn == c }

// joinOrEvict makes room from the idle process that was used least recently and holds no handle.
func (p *Pool) joinOrEvict(r *Route) (*conn, error) {
	c, err := p.join(r, nil)
	if !errors.Is(err, errFull) {
		return c, err
	}
	for _, idle := range p.candidates() {
		if p.Processes.Keeps(idle.id) { // which may ask the store, so not under the lock
			continue
		}
		if c, err = p.join(r, &idle); !errors.Is(err, errFull) {
			return c, err
		}
	}
	if c, err = p.join(r, nil); !errors.Is(err, errFull) {
		return c, err
	}
	return nil, p.refuse(r)
}

func (p *Pool) candidates() (idle []candidate) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c := range p.children {
		if c.evictable() {
			idle = append(idle, candidate{c, c.lastUsed})
		}
	}
	slices.SortFunc(idle, func(a, b candidate) int { return a.idleSince.Compare(b.idleSince) })
	return idle
}

func (p *Pool) refuse(r *Route) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	err := wire.Errorf(wire.CodePastBound, "%d processes are running, which is bounds.processes, and each is busy or keeps what an agent would lose with it; try again later", p.processes)
	p.noteRefusal(r, err)
	return err
}

// noteRefusal counts a refusal, and logs a few. The caller holds the lock.
func (p *Pool) noteRefusal(r *Route, cause error) {
	if s := p.servers[r.Upstream]; s != nil {
		s.refusals.count++
		if s.refusals.last = time.Now(); time.Since(s.refusals.logged) >= refusalLogInterval {
			s.refusals.logged = s.refusals.last
			p.log.Warn("a request was refused for want of room", "upstream", r.Upstream, "grant", r.Name, "reason", cause, "refusals", s.refusals.count)
		}
	}
}

// makeRoom finds a place for one more connection. If that is another process's,
// it returns that one, which must have gone first. The caller holds the lock.
func (p *Pool) makeRoom(l *link, r *Route, idle *candidate) (previous *conn, err error) {
	most := p.bounds.Load().Processes
	if share := (most + 1) / 2; l.key.session != "" && p.connections[l.key.grant] >= share {
		err := wire.Errorf(wire.CodePastBound, "this grant has %d connections to it, half of bounds.processes; end a session", share)
		p.noteRefusal(r, err)
		return nil, err
	}
	if len(l.server.Command) == 0 {
		return nil, nil
	}
	if p.processes < most {
		p.processes++
		return nil, nil
	}
	for c := range p.children {
		if c.ctx.Err() != nil && !c.replaced { // it is stopping anyway
			c.replaced = true
			return c, nil
		}
	}
	if idle == nil || !idle.evictable() || !idle.lastUsed.Equal(idle.idleSince) { // if it was used since, it may hold a handle
		return nil, errFull
	}
	idle.replaced = true
	idle.link.retire(errEvicted)
	return idle.conn, nil
}

// launch runs a connection in the place that makeRoom found. The caller holds the lock.
func (p *Pool) launch(c, previous *conn) {
	grant, isChild := c.link.key.grant, len(c.server.Command) > 0
	p.connections[grant]++
	if isChild {
		p.children[c] = struct{}{}
	}
	p.running.Go(func() {
		if previous != nil {
			<-previous.gone
		}
		c.run()
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.connections[grant]--; p.connections[grant] == 0 {
			delete(p.connections, grant)
		}
		if delete(p.children, c); isChild && !c.replaced {
			p.processes--
		}
		close(c.gone)
	})
}

// NoRoom reports whether a request failed for want of a process or a connection.
func NoRoom(err error) bool {
	failed, _ := errors.AsType[*wire.Error](err)
	return NotSent(err) && failed != nil && failed.Code == wire.CodePastBound
}
