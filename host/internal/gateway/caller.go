package gateway

import (
	"context"
	"errors"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/gate"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/upstream"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// The refusals of Resolve.
var (
	ErrNoUpstream = errors.New("this grant has no such upstream")
	ErrChanging   = errors.New("this grant is being changed; retry")
)

// Caller is a grant under one Snapshot, which it holds until Release.
type Caller struct {
	Grant  *grant.Grant
	Client string // the remote address

	gateway  *Gateway
	snapshot *Snapshot
	target   Target
}

// Target is one of a caller's upstreams, with the rules that apply to it.
type Target struct {
	gate.Target
	Route  upstream.Route
	caller *Caller
}

// Resolve finds what the Snapshot in force holds for a grant. A declared grant is taken as
// that Snapshot declares it, so that no call is judged by half of each of two configurations.
func (g *Gateway) Resolve(ctx context.Context, holder *grant.Grant) (*Caller, error) {
	s := g.Current()
	c := &Caller{Grant: holder.Latest().As(s.Config), gateway: g, snapshot: s}
	switch {
	case c.Grant == nil:
		s.Release()
		return nil, ErrChanging
	case s.Config.Upstreams[c.Grant.Upstream] == nil:
		s.Release()
		return nil, ErrNoUpstream
	}
	c.target = c.resolve(ctx, s.Config.Upstreams[c.Grant.Upstream])
	return c, nil
}

func (c *Caller) resolve(ctx context.Context, u *config.Upstream) Target {
	s := c.snapshot
	rules, err := s.For(ctx, u.Name, c.Grant.Policy)
	opener := rules
	if err == nil && u.Isolation == config.IsolateShared && u.Policy != "" { // not the rules of whichever grant comes first
		opener, err = s.For(ctx, u.Name, "")
	}
	if err != nil {
		rules = &gate.Rules{Policy: policy.DenyAll(), Fault: err}
		opener = rules
	}
	return Target{
		Target: gate.Target{
			Upstream: u.Name, Rules: rules, Pins: s.Pins(u.Name), Timeout: u.Timeout, Capture: s.Config.AuditArguments,
			ApprovalExpiry: s.Config.Approvals.Expiry, MaxPending: s.Config.Approvals.MaxPending,
		},
		Route:  upstream.Route{Pool: c.gateway.Pool, Upstream: u.Name, Grant: c.Grant.ID, Name: c.Grant.Name, Opener: opener},
		caller: c,
	}
}

// Target is the caller's upstream of that name or, for "", its only one. It is nil if there is none.
func (c *Caller) Target(name string) *Target {
	if name != "" && name != c.target.Upstream {
		return nil
	}
	return &c.target
}

// Hold keeps the caller's plugins loaded until one more Release.
func (c *Caller) Hold() { c.snapshot.Hold() }

// Release lets go of the Snapshot. The policies stay readable.
func (c *Caller) Release() { c.snapshot.Release() }

// Info is what the upstream says of itself. A closed one is not started, but its clients
// may connect, so that they hear when it opens.
func (t *Target) Info(ctx context.Context, method string) (upstream.Info, error) {
	if t.Rules.Fault == nil {
		info, err := t.Route.Info(ctx)
		return info, t.NoteNoRoom(ctx, method, err)
	}
	return upstream.Info{Server: t.Route.Pool.Identity(), Capabilities: rawjson.Empty, Extra: rawjson.Empty}, nil
}

// Tools is the definitions that the caller may see, and the other members of the upstream's listing.
func (t *Target) Tools(ctx context.Context, params rawjson.Value, client upstream.Client) (shown []rawjson.Value, extra rawjson.Value, _ error) {
	if t.Rules.Fault != nil {
		return nil, nil, wire.Errorf(wire.CodeUnavailable, "this grant's rules do not load; the operator can see why in 'toolgate status'")
	}
	listing, err := t.Route.Tools(ctx, params, client)
	if err != nil {
		return nil, nil, t.NoteNoRoom(ctx, wire.ListTools, err)
	}
	for _, tool := range listing.Tools {
		if t.Rules.Lists(tool.Name) && (t.Pins == nil || t.Pins.Holds(tool.Name, tool.Definition)) {
			shown = append(shown, tool.Definition)
		}
	}
	return shown, listing.Extra, nil
}

// NoteNoRoom records a want of room, since the agent may never get as far as a call. It returns err.
func (t *Target) NoteNoRoom(ctx context.Context, method string, err error) error {
	if upstream.NoRoom(err) {
		c := t.begin(Request{Method: method})
		c.refuse(ctx, c.evaluate(ctx), gate.Unreachable(gate.NoRoom{Err: err}))
	}
	return err
}

// Explain judges a tool call against the live counters and handles. It takes, records and forwards nothing.
func (t *Target) Explain(ctx context.Context, tool string, arguments rawjson.Value) []gate.Step {
	c := t.begin(Request{Method: wire.CallTool, Subject: tool, Arguments: arguments})
	defer c.route.Untie()
	return c.evaluate(ctx).Steps(ctx)
}
