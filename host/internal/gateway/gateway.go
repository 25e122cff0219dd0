// Package gateway is the core beneath HTTP. It holds the snapshot in force, resolves a grant
// to a caller, and takes that caller's requests through the gate to its upstream.
package gateway

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/toolgate-mcp/toolgate/host/internal/approval"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/gate"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/telemetry"
	"github.com/toolgate-mcp/toolgate/host/internal/upstream"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// Options are the parts that a Gateway stands on.
type Options struct {
	Gate    *gate.Gate
	Grants  *grant.Directory
	Pool    *upstream.Pool
	Metrics *telemetry.Metrics
	Opened  func(*approval.Request) // told of each new request for approval; it must not block
}

// Gateway serves callers under one Snapshot at a time.
type Gateway struct {
	Options
	snapshot atomic.Pointer[Snapshot]
	calls    runningCalls

	swapping  sync.Mutex     // held to replace snapshot or configure the pool; guards these
	written   *config.Config // as last read, with the keys that wait for a restart
	protected []string       // the policies that confined servers are kept from

	running  context.Context
	abort    context.CancelCauseFunc
	draining context.Context
	drain    context.CancelFunc
}

// New is a Gateway that takes over the caller's hold on a Snapshot.
func New(first *Snapshot, options Options) *Gateway {
	g := &Gateway{Options: options}
	g.running, g.abort = context.WithCancelCause(context.Background())
	g.draining, g.drain = context.WithCancel(g.running)
	g.Swap(first, first.Config)
	return g
}

// Config is the configuration in force.
func (g *Gateway) Config() *config.Config { return g.snapshot.Load().Config }

// Current is the Snapshot in force, held for the caller.
func (g *Gateway) Current() *Snapshot {
	for {
		if s := g.snapshot.Load(); s.Hold() {
			return s
		}
	}
}

// Swap puts a Snapshot in force. written also has the keys that wait for a restart,
// whose secrets must be kept from servers already.
func (g *Gateway) Swap(next *Snapshot, written *config.Config) {
	g.swapping.Lock()
	defer g.swapping.Unlock()
	g.protected, g.written = g.loadedFiles(next), written
	g.Pool.Configure(next.Config, g.protected, written)
	if previous := g.snapshot.Swap(next); previous != nil {
		previous.Release()
	}
}

// loadedFiles includes the policies of grants that have made no call yet.
func (g *Gateway) loadedFiles(s *Snapshot) []string {
	files := s.Sources()
	for _, live := range g.Grants.Grants() {
		files = append(files, live.Policy)
	}
	return config.OnlyFiles(files)
}

// GrantsChanged makes a change to the grants or the freezes take effect on what is running.
func (g *Gateway) GrantsChanged() {
	g.calls.cancelWhere(func(c *grant.Grant) bool { return g.Grants.Frozen(c) != nil }, gate.ErrFrozen)
	g.EndGrants()
	g.swapping.Lock()
	defer g.swapping.Unlock()
	s := g.snapshot.Load()
	if files := g.loadedFiles(s); !slices.Equal(files, g.protected) {
		g.protected = files
		g.Pool.Configure(s.Config, files, g.written)
	}
}

// EndGrants stops the processes of grants that have ended. A provider's subject has not, since it
// may come back with a new token for what its process holds; idle_timeout ends that process.
func (g *Gateway) EndGrants() {
	g.Pool.EndGrants(func(id string) bool { return !grant.IsSubject(id) && g.Grants.Ended(id) })
}

// Lifetime ends with the grant's token, or when the gateway gives up on its calls.
func (g *Gateway) Lifetime(of *grant.Grant) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancelCause(g.running)
	stop := context.AfterFunc(of.Context(), func() {
		cancel(wire.Errorf(wire.CodeRefused, "the grant has ended: %v", context.Cause(of.Context())))
	})
	return ctx, func() { stop(); cancel(nil) }
}

// Drain ends the waits and streams that would never end by themselves.
func (g *Gateway) Drain() { g.drain() }

// Draining is closed once Drain has been called.
func (g *Gateway) Draining() <-chan struct{} { return g.draining.Done() }

// Abort cancels the calls that are still running.
func (g *Gateway) Abort() {
	g.abort(wire.Errorf(wire.CodeUnavailable, "the gateway is stopping; the request may still have run"))
}

// Close lets go of the Snapshot.
func (g *Gateway) Close() { g.snapshot.Load().Release() }
