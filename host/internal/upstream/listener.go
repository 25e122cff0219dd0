package upstream

import (
	"context"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// Listener hears what an upstream says outside of calls. It lasts through the
// upstream's restarts, and does not keep it from idling out.
type Listener struct {
	route  Route
	client Client

	// Guarded by the pool's lock.
	link *link
	uris map[string]bool
}

// Bounds on resource subscriptions: of one listener or, on a shared connection, of one grant.
const (
	MaxSubscriptions = 128
	maxURISize       = 4096
)

// Listen attaches a client, without starting the upstream.
func (r *Route) Listen(client Client) (*Listener, error) {
	r.Pool.mu.Lock()
	defer r.Pool.mu.Unlock()
	link, err := r.Pool.link(r)
	if err != nil {
		return nil, blame(r.Upstream, err)
	}
	l := &Listener{route: *r, link: link, client: client, uris: map[string]bool{}}
	l.route.Claim = nil // which would keep its request in memory
	link.listeners[l] = struct{}{}
	return l, nil
}

// Subscribe asks for updates to a resource.
func (l *Listener) Subscribe(ctx context.Context, uri string) error {
	l.route.Pool.mu.Lock()
	had := l.uris[uri]
	fits := had || l.subscribed() < MaxSubscriptions && len(uri) <= maxURISize
	if fits {
		l.uris[uri] = true
	}
	l.route.Pool.mu.Unlock()
	if !fits {
		return wire.Errorf(wire.CodePastBound, "a client can subscribe to %d resources, with URIs of up to %d bytes", MaxSubscriptions, maxURISize)
	}
	err := l.route.with(ctx, func(ctx context.Context, c *conn) error {
		c.traffic.noteUser(l.route.Grant)
		return c.watch(ctx, uri)
	})
	if err != nil && !had {
		l.Unsubscribe(uri)
	}
	return err
}

// subscribed counts what the bound applies to. The caller holds the lock.
func (l *Listener) subscribed() (count int) {
	for other := range l.link.listeners {
		if other == l || l.link.key.grant == "" && other.route.Grant == l.route.Grant {
			count += len(other.uris)
		}
	}
	return count
}

// rehouseListeners follows a change of isolation. The caller holds the lock.
func (l *link) rehouseListeners() {
	for listener := range l.listeners {
		if home, err := l.pool.link(&listener.route); err == nil && home != l {
			delete(l.listeners, listener)
			listener.link, home.listeners[listener] = home, struct{}{}
		}
	}
}

// Unsubscribe ends updates to a resource.
func (l *Listener) Unsubscribe(uri string) {
	l.route.Pool.mu.Lock()
	defer l.route.Pool.mu.Unlock()
	l.drop(uri)
}

func (l *Listener) drop(uri string) {
	delete(l.uris, uri)
	if c := l.link.conn; c != nil && !l.link.wants(uri) {
		c.unwatch(uri)
	}
}

// Close detaches the client.
func (l *Listener) Close() {
	l.route.Pool.mu.Lock()
	defer l.route.Pool.mu.Unlock()
	for uri := range l.uris {
		l.drop(uri)
	}
	delete(l.link.listeners, l)
	l.link.prune()
}

func (l *link) wants(uri string) bool {
	for listener := range l.listeners {
		if listener.uris[uri] {
			return true
		}
	}
	return false
}

// covers reports whether an update is to a subscribed resource, or to a part of one.
func (l *Listener) covers(uri string) bool {
	for subscribed := range l.uris {
		if rest, ok := strings.CutPrefix(uri, subscribed); ok && (rest == "" || strings.HasSuffix(subscribed, "/") || strings.ContainsAny(rest[:1], "/#?")) {
			return true
		}
	}
	return false
}

// audience is the clients of the listeners that match.
func (c *conn) audience(match func(*Listener) bool) (clients []Client) {
	c.link.pool.mu.Lock()
	defer c.link.pool.mu.Unlock()
	for l := range c.link.listeners {
		if match(l) {
			clients = append(clients, l.client)
		}
	}
	return clients
}

func (c *conn) broadcast(method string, params rawjson.Value) {
	uri := params.Get("uri").Text()
	for _, client := range c.audience(func(l *Listener) bool { return method != wire.ResourceUpdated || l.covers(uri) }) {
		client.Notify(method, params)
	}
}

func (c *conn) listeningAnswerer(method string) Client {
	for _, client := range c.audience(func(*Listener) bool { return true }) {
		if client.Answers(method) {
			return client
		}
	}
	return nil
}
