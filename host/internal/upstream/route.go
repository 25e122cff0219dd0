package upstream

import (
	"context"
	"errors"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
	"github.com/toolgate-mcp/toolgate/host/internal/wire/budget"
)

// Route is one caller's way to its upstream. Every method starts the upstream
// if it is not running.
type Route struct {
	Pool     *Pool
	Upstream string
	Grant    string // the grant's ID
	Name     string // the grant's name, for the log
	Session  string // empty where the client has none
	// Opener says which input requests a handshake made for this caller may invite.
	// With none, it invites none.
	Opener interface{ Opens(method string) bool }
	// Claim holds the room of what comes back. With none, that is not counted.
	Claim *budget.Claim

	tied *conn
}

// Client is the party on whose behalf a request is made.
type Client interface {
	Profile() Profile
	// LogLevel is the profile's, without the cost of the rest.
	LogLevel() string
	// Notify passes on a notification. It must not block.
	Notify(method string, params rawjson.Value)
	// Answers reports whether the client can and may be asked that input request.
	Answers(method string) bool
	// Ask puts input requests to the client and returns the answers under the same keys.
	Ask(ctx context.Context, q InputRequests) (rawjson.Value, error)
}

// Profile is what a client has said about itself.
type Profile struct {
	Capabilities rawjson.Value
	Info         rawjson.Value
	LogLevel     string // empty if it has not asked for log messages
}

// InputRequests is what a server wants to know before it can finish a request.
type InputRequests struct {
	Requests rawjson.Value // {method, params} objects by key
	// Stateless is set if the server keeps nothing while it waits, and so would take
	// the answers, with its State, as a new request.
	Stateless bool
	State     rawjson.Value
}

// Info is what an upstream says about itself.
type Info struct {
	Server       rawjson.Value
	Capabilities rawjson.Value
	Extra        rawjson.Value // the rest of its handshake, such as instructions
}

// Tie holds the route to the upstream's present process until Untie, and names
// that process. With an HTTP upstream there is none, and the name is empty.
func (r *Route) Tie(ctx context.Context) (process string, err error) {
	if r.tied == nil {
		c, err := r.acquire(ctx)
		if err != nil {
			return "", blame(r.Upstream, err)
		}
		if c.server.URL != "" {
			c.release()
			return "", nil
		}
		r.tied = c
	}
	return r.tied.id, nil
}

// acquire is the one way from a route to a connection.
func (r *Route) acquire(ctx context.Context) (*conn, error) {
	c, err := r.Pool.acquire(ctx, r)
	if err != nil {
		return nil, err
	}
	if r.Claim != nil {
		c.traffic.budget.CompareAndSwap(nil, r.Claim.Body.Budget)
	}
	return c, nil
}

// Untie lets go of the process, if there is one.
func (r *Route) Untie() {
	if r.tied != nil {
		r.tied.release()
		r.tied = nil
	}
}

// Info describes the upstream.
func (r *Route) Info(ctx context.Context) (info Info, err error) {
	err = r.with(ctx, func(_ context.Context, c *conn) error {
		info = c.info
		return nil
	})
	return info, err
}

// Do sends a request and waits for its final reply.
func (r *Route) Do(ctx context.Context, method string, params rawjson.Value, client Client) (reply wire.Reply, err error) {
	err = r.with(ctx, func(ctx context.Context, c *conn) error {
		reply, err = c.do(ctx, &request{method: method, params: params, grant: r.Grant, client: client, claim: r.Claim})
		return err
	})
	return reply, err
}

// Notify passes a client's notification on. It is dropped where the upstream
// serves other grants too, or has no notifications.
func (r *Route) Notify(ctx context.Context, method string, params rawjson.Value) error {
	return r.with(ctx, func(ctx context.Context, c *conn) error {
		if c.modern || c.shared {
			return nil
		}
		return c.transport.send(ctx, &wire.Message{Method: method, Params: params})
	})
}

// errSessionGone is an HTTP upstream's word that it ran nothing, because it
// does not know our session.
var errSessionGone = errors.New("it has forgotten the gateway's session")

// with runs use on a connection within the upstream's timeout, and once more on
// a new one if the upstream had forgotten the first.
func (r *Route) with(ctx context.Context, use func(context.Context, *conn) error) error {
	err := r.attempt(ctx, use)
	if errors.Is(err, errSessionGone) {
		err = r.attempt(ctx, use)
	}
	if err != nil {
		return blame(r.Upstream, err)
	}
	return nil
}

func (r *Route) attempt(ctx context.Context, use func(context.Context, *conn) error) (err error) {
	c := r.tied
	if c == nil {
		if c, err = r.acquire(ctx); err != nil {
			return err
		}
		defer c.release()
	}
	ctx, cancel := context.WithTimeoutCause(ctx, c.server.Timeout, c.errTimeout)
	defer cancel()
	if err = use(ctx, c); errors.Is(err, errSessionGone) {
		c.forget(err)
	}
	return err
}
