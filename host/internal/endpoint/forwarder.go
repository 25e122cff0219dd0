package endpoint

import (
	"context"

	"github.com/toolgate-mcp/toolgate/host/internal/gate"
	"github.com/toolgate-mcp/toolgate/host/internal/upstream"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// forwarder is the upstream as the gate sees it for one call.
type forwarder struct {
	route     upstream.Route // a copy, since it may be tied to a process
	params    wire.Value
	arguments wire.Value
	client    upstream.Client
}

// toolCall prepares a call for the gate. The caller must untie the route.
func (r *request) toolCall(params wire.Value, client upstream.Client) (*gate.Call, *upstream.Route, error) {
	tool, arguments, err := wire.ToolCall(params)
	if err != nil {
		return nil, nil, err
	}
	f := &forwarder{route: r.route, params: params, arguments: arguments, client: client}
	return &gate.Call{
		Tool: tool, Arguments: arguments, Grant: r.grant, Rules: r.rules, Pins: r.pins,
		Session: r.route.Session, Client: r.client, Upstream: f, Timeout: r.timeout, Lifetime: r.tenant.ctx,
		Capture: r.set.Config.AuditArguments,
	}, &f.route, nil
}

func (f *forwarder) Definition(ctx context.Context, name string) (wire.Value, error) {
	// What is checked must be what runs, not what a process before it declared.
	if _, err := f.route.Tie(ctx); err != nil {
		return nil, err
	}
	tool, err := f.route.Tool(ctx, name)
	if tool == nil {
		return nil, err
	}
	return tool.Definition, nil
}

func (f *forwarder) Process(ctx context.Context) (string, error) { return f.route.Tie(ctx) }

func (f *forwarder) Forward(ctx context.Context, arguments wire.Value) (wire.Reply, error) {
	params := f.params
	if string(arguments) != string(f.arguments) {
		params = params.With("arguments", arguments)
	}
	return f.route.Do(ctx, wire.CallTool, params, f.client)
}
