package endpoint

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/gate"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/upstream"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
	"golang.org/x/time/rate"
)

// grantState is what the endpoint keeps for one grant while its token is good.
// Nothing is looked up across grants, so no grant can name another's state.
type grantState struct {
	endpoint *Endpoint
	ctx      context.Context // ends with the token, or when the gateway gives up on its calls
	grant    *grant.Grant    // as it was first seen

	// Bodies being read are counted apart from calls, so that answers and
	// cancellations still get in when a grant has all the calls that it may.
	reading, running slots
	// working lets one large request at a time be parsed or digested, which can take
	// several times its size.
	working sync.Mutex
	limiter atomic.Pointer[rate.Limiter]

	mu            sync.Mutex
	sessions      map[string]*session
	parked        map[string]*pendingCall
	subscriptions map[*subscription]struct{}
}

func (e *Endpoint) stateOf(grant *grant.Grant) *grantState {
	stored, ok := e.grantStates.Load(grant.Context())
	if !ok {
		t := &grantState{endpoint: e, grant: grant, sessions: map[string]*session{}, parked: map[string]*pendingCall{}, subscriptions: map[*subscription]struct{}{}}
		var release func()
		t.ctx, release = e.Lifetime(grant)
		if stored, ok = e.grantStates.LoadOrStore(grant.Context(), t); ok {
			release()
		} else {
			context.AfterFunc(grant.Context(), func() {
				<-t.ctx.Done()
				t.end()
			})
		}
	}
	return stored.(*grantState)
}

func (t *grantState) end() {
	t.endpoint.grantStates.Delete(t.grant.Context())
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range t.sessions {
		s.close()
	}
	for _, e := range t.parked {
		e.expiry.Reset(0)
	}
}

// rules is the grant's policy as it is now, for streams that outlive reloads.
// It is nil if that does not load.
func (t *grantState) rules() *gate.Rules {
	caller, err := t.endpoint.Resolve(t.ctx, t.grant)
	if err != nil {
		return nil
	}
	defer caller.Release()
	if rules := caller.Target("").Rules; rules.Fault == nil {
		return rules
	}
	return nil
}

func (t *grantState) opens(method string) bool {
	r := t.rules()
	return r != nil && r.Opens(method)
}

// AnnounceToolsChanged tells every listening client to list the tools again.
func (e *Endpoint) AnnounceToolsChanged() {
	e.grantStates.Range(func(_, stored any) bool {
		for _, client := range stored.(*grantState).listeners() {
			client.Notify(wire.ToolsChanged, nil)
		}
		return true
	})
}

func (t *grantState) listeners() (clients []upstream.Client) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range t.sessions {
		clients = append(clients, &legacyClient{session: s})
	}
	for s := range t.subscriptions {
		clients = append(clients, s)
	}
	return clients
}

// pace is a token bucket that holds one second's worth of requests.
func (t *grantState) pace(bounds *config.Bounds) error {
	most, limiter := bounds.RequestsPerSecond, t.limiter.Load()
	if most == 0 {
		return nil
	}
	if limiter == nil || limiter.Burst() != most {
		t.limiter.CompareAndSwap(limiter, rate.NewLimiter(rate.Limit(most), most))
	}
	if !t.limiter.Load().Allow() {
		return reject(http.StatusTooManyRequests, wire.CodePastBound, "this grant is past bounds.requests_per_second, %d", most)
	}
	return nil
}

// slots counts a grant's requests in flight.
type slots struct{ taken atomic.Int64 }

func (s *slots) enter(bounds *config.Bounds) error {
	if s.taken.Add(1) > int64(bounds.InFlight) {
		s.leave()
		return reject(http.StatusTooManyRequests, wire.CodePastBound, "this grant has reached bounds.in_flight, %d requests and streams", bounds.InFlight)
	}
	return nil
}

func (s *slots) leave() { s.taken.Add(-1) }

// takeSlot counts the request as in flight until its response has been written,
// so that a slow reader cannot pile up replies.
func (r *request) takeSlot() error {
	if r.hasSlot {
		return nil
	}
	if err := r.grantState.running.enter(r.bounds()); err != nil {
		return err
	}
	r.hasSlot = true
	if err := r.claim.Run(); err != nil {
		return errNoRoom(err)
	}
	return nil
}

func (r *request) freeSlot() {
	if r.hasSlot {
		r.grantState.running.leave()
	}
}

// hold keeps an open stream until it is ended from either side.
func (r *request) hold(broken, replaced <-chan struct{}) {
	r.releaseCaller()
	select {
	case <-broken:
	case <-replaced:
	case <-r.http.Context().Done():
	case <-r.grantState.ctx.Done():
	case <-r.Draining():
	}
}
