package upstream

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// maxWatches bounds the resource subscriptions of one connection.
const maxWatches = 512

// watchTimeout is how long a new connection waits for its subscriptions to be accepted.
const watchTimeout = time.Second

// watchChanges asks a new connection for its list changes, and for the resources
// that listeners subscribed to before it started.
func (c *conn) watchChanges() {
	ctx, settled := context.WithTimeout(c.ctx, watchTimeout)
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
	filter := rawjson.Empty
	for _, change := range wire.ListChanges {
		if c.info.Capabilities.Get(change.Capability).Get("listChanged").True() {
			filter = filter.With(change.Filter, rawjson.Yes)
		}
	}
	if c.modern && len(filter) > len(rawjson.Empty) {
		_ = c.startListening(ctx, c.ctx, filter) // without it, listings still age
	}
}

func (c *conn) renewWatches() {
	uris := map[string]bool{}
	c.link.pool.mu.Lock()
	for l := range c.link.listeners {
		if maps.Copy(uris, l.uris); len(l.uris) > 0 {
			c.traffic.noteUser(l.route.Grant)
		}
	}
	c.link.pool.mu.Unlock()
	for _, uri := range slices.Sorted(maps.Keys(uris)) {
		ctx, cancel := context.WithTimeout(c.ctx, c.server.StartTimeout)
		if err := c.watch(ctx, uri); err != nil {
			c.log.Warn("a resource subscription was not renewed", "error", err)
		}
		cancel()
	}
}

// takeTurn keeps changes to one resource's subscription from overtaking each other.
func (c *conn) takeTurn(ctx context.Context, uri string) (done func(), err error) {
	c.mu.Lock()
	for c.turns[uri] != nil {
		other := c.turns[uri]
		c.mu.Unlock()
		select {
		case <-other:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		c.mu.Lock()
	}
	defer c.mu.Unlock()
	c.turns[uri] = make(chan struct{})
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		close(c.turns[uri])
		delete(c.turns, uri)
	}, nil
}

// watch subscribes the connection to a resource, once for all its listeners.
func (c *conn) watch(ctx context.Context, uri string) error {
	done, err := c.takeTurn(ctx, uri)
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
	params := rawjson.Empty.With("uri", rawjson.Quote(uri))
	reply, err := c.exchange(ctx, &request{method: wire.Subscribe, params: params})
	if err = errors.Join(err, reply.Err()); err != nil {
		return err
	}
	context.AfterFunc(until, func() {
		ctx, cancel := context.WithTimeout(c.ctx, c.server.StartTimeout)
		defer cancel()
		done, err := c.takeTurn(ctx, uri)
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
	return c.startListening(ctx, until, rawjson.Encode(map[string][]string{"resourceSubscriptions": {uri}}))
}

// startListening returns once the server has accepted the filter, or refused it.
func (c *conn) startListening(ctx, until context.Context, filter rawjson.Value) error {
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
func (c *conn) keepListening(ctx context.Context, filter rawjson.Value, report func(error)) {
	r := &request{method: wire.Listen, params: rawjson.Empty.With("notifications", filter), acknowledged: func(granted rawjson.Value) {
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
