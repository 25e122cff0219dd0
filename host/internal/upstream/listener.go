package upstream

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// Listener hears what an upstream says outside of calls. It lasts through the
// upstream's restarts, and does not keep it from idling out.
type Listener struct {
	route  Route
	link   *link
	client Client
	uris   map[string]bool // guarded by the pool's lock
}

// Bounds on resource subscriptions: of one listener, and of one connection.
const (
	maxWatches       = 512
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
	link.listeners[l] = struct{}{}
	return l, nil
}

// Subscribe asks for updates to a resource.
func (l *Listener) Subscribe(ctx context.Context, uri string) error {
	l.link.pool.mu.Lock()
	had := l.uris[uri]
	fits := had || len(l.uris) < MaxSubscriptions && len(uri) <= maxURISize
	if fits {
		l.uris[uri] = true
	}
	l.link.pool.mu.Unlock()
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

// Unsubscribe ends updates to a resource.
func (l *Listener) Unsubscribe(uri string) {
	l.link.pool.mu.Lock()
	defer l.link.pool.mu.Unlock()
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
	l.link.pool.mu.Lock()
	defer l.link.pool.mu.Unlock()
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

func (c *conn) broadcast(method string, params wire.Value) {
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

// watchPatience is how long a new connection waits for its subscriptions to be accepted.
const watchPatience = time.Second

// watchChanges asks a new connection for its list changes, and for the resources
// that listeners subscribed to before it started.
func (c *conn) watchChanges() {
	ctx, settled := context.WithTimeout(c.ctx, watchPatience)
	defer settled()
	go func() {
		defer settled()
		var all sync.WaitGroup
		all.Go(func() { c.watchLists(ctx) })
		all.Go(c.renewWatches)
		all.Wait()
	}()
	<-ctx.Done()
}

func (c *conn) watchLists(ctx context.Context) {
	if r, ok := c.transport.(*remote); ok && !c.modern {
		opened, tried := context.WithCancel(ctx)
		go r.listen(tried)
		<-opened.Done()
	}
	filter := wire.Empty
	for _, change := range wire.ListChanges {
		if c.info.Capabilities.Get(change.Capability).Get("listChanged").True() {
			filter = filter.With(change.Filter, wire.Yes)
		}
	}
	if c.modern && len(filter) > len(wire.Empty) {
		_ = c.startListening(ctx, c.ctx, filter) // without it, listings still age
	}
}

func (c *conn) renewWatches() {
	uris := map[string]bool{}
	var grants []string
	c.audience(func(l *Listener) bool {
		if maps.Copy(uris, l.uris); len(l.uris) > 0 {
			grants = append(grants, l.route.Grant)
		}
		return false
	})
	for _, grant := range grants {
		c.traffic.noteUser(grant)
	}
	for _, uri := range slices.Sorted(maps.Keys(uris)) {
		ctx, cancel := context.WithTimeout(c.ctx, c.server.StartTimeout)
		if err := c.watch(ctx, uri); err != nil {
			c.log.Warn("a resource subscription was not renewed", "error", err)
		}
		cancel()
	}
}

// watch subscribes the connection to a resource, once for all its listeners.
func (c *conn) watch(ctx context.Context, uri string) error {
	done, err := c.traffic.takeTurn(ctx, uri)
	if err != nil {
		return err
	}
	defer done()
	c.mu.Lock()
	if c.watches[uri] != nil {
		c.mu.Unlock()
		return nil
	}
	if len(c.watches) >= maxWatches {
		c.mu.Unlock()
		return wire.Errorf(wire.CodePastBound, "the gateway holds %d resource subscriptions with it, which is the bound", maxWatches)
	}
	watchCtx, cancel := context.WithCancel(c.ctx)
	c.watches[uri] = cancel
	c.mu.Unlock()
	subscribe := c.subscribeLegacy
	if c.modern {
		subscribe = c.subscribeModern
	}
	if err = subscribe(ctx, watchCtx, uri); err != nil {
		c.unwatch(uri)
	}
	return err
}

func (c *conn) unwatch(uri string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cancel := c.watches[uri]; cancel != nil {
		cancel()
		delete(c.watches, uri)
	}
}

func (c *conn) subscribeLegacy(ctx, until context.Context, uri string) error {
	params := wire.Empty.With("uri", wire.Quote(uri))
	reply, err := c.exchange(ctx, &request{method: wire.Subscribe, params: params})
	if err = errors.Join(err, reply.Err()); err != nil {
		return err
	}
	context.AfterFunc(until, func() {
		ctx, cancel := context.WithTimeout(c.ctx, c.server.StartTimeout)
		defer cancel()
		done, err := c.traffic.takeTurn(ctx, uri)
		if err != nil {
			return
		}
		defer done()
		c.mu.Lock()
		again := c.watches[uri] != nil
		c.mu.Unlock()
		if !again {
			_, _ = c.exchange(ctx, &request{method: wire.Unsubscribe, params: params}) // stray updates are filtered anyway
		}
	})
	return nil
}

func (c *conn) subscribeModern(ctx, until context.Context, uri string) error {
	return c.startListening(ctx, until, wire.Encode(map[string][]string{"resourceSubscriptions": {uri}}))
}

// startListening returns once the server has accepted the filter, or refused it.
func (c *conn) startListening(ctx, until context.Context, filter wire.Value) error {
	outcome := make(chan error, 1)
	go c.keepListening(until, filter, func(err error) {
		select {
		case outcome <- err:
		default:
		}
	})
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// keepListening holds a subscriptions/listen open until ctx ends, and reports
// each time that it is accepted or ends.
func (c *conn) keepListening(ctx context.Context, filter wire.Value, report func(error)) {
	r := &request{method: wire.Listen, params: wire.Empty.With("notifications", filter), acknowledged: func(granted wire.Value) {
		if filter.Get("resourceSubscriptions") != nil && len(granted.Get("resourceSubscriptions")) <= len("[]") {
			report(wire.Errorf(mcp.INVALID_PARAMS, "it does not offer updates to that resource"))
		}
		report(nil)
	}}
	for wait := firstBackoff; ; wait = min(2*wait, maxBackoff) {
		began := time.Now()
		reply, err := c.exchange(ctx, r)
		report(errors.Join(errors.New("the subscription ended"), err, reply.Err()))
		if time.Since(began) > stableAfter {
			wait = firstBackoff
		}
		if reply.Error != nil || !sleep(ctx, wait) {
			return
		}
		c.catalogue.invalidate() // a change may have gone unheard
	}
}
