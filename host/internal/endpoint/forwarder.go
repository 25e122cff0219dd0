package endpoint

import (
	"context"

	"github.com/toolgate-mcp/toolgate/host/internal/gate"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/upstream"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// forwarder is the upstream as the gate sees it for one call.
type forwarder struct {
	route     upstream.Route // a copy, since it may be tied to a process
	params    rawjson.Value
	arguments rawjson.Value
	client    upstream.Client
}

// toolCall prepares a call for the gate. The caller must untie the route.
func (r *request) toolCall(params rawjson.Value, client upstream.Client) (*gate.Call, *upstream.Route, error) {
	tool, arguments, err := wire.ToolCall(params)
	if err != nil {
		return nil, nil, err
	}
	f := &forwarder{route: r.route, params: params, arguments: arguments, client: client}
	return &gate.Call{
		Tool: tool, Arguments: arguments, Grant: r.grant, Rules: r.rules, Pins: r.pins,
		Session: r.route.Session, Client: r.client, Upstream: f, Timeout: r.timeout, Lifetime: r.grantState.ctx,
		Capture: r.settings.AuditArguments, Approval: r.settings.Approvals,
	}, &f.route, nil
}

// callTool takes a call through the gate, which may hold it for a person and
// then want it afresh.
func (r *request) callTool(ctx context.Context, params rawjson.Value, client upstream.Client) (wire.Reply, error) {
	call, route, err := r.toolCall(params, client)
	if err != nil {
		return wire.Reply{}, err
	}
	var renewed *request
	defer func() {
		route.Untie()
		if renewed != nil {
			renewed.releaseSet()
		}
	}()
	call.Waiting, call.Stopping = r.http.Context(), r.serving
	call.Renew = func() (*gate.Call, error) {
		route.Untie()
		if err := context.Cause(r.grant.Context()); err != nil {
			return nil, wire.Errorf(wire.CodeRefused, "the grant ended while the call waited: %v", err)
		}
		renewed = &request{Endpoint: r.Endpoint, http: r.http, client: r.client, set: r.Current(), grant: r.grant.Latest()}
		if err := renewed.bind(""); err != nil {
			return nil, err
		}
		renewed.route.Session, renewed.route.Claim = r.route.Session, r.route.Claim
		next, nextRoute, err := renewed.toolCall(params, client)
		if err == nil {
			route, next.Waiting, next.Stopping = nextRoute, call.Waiting, call.Stopping
		}
		return next, err
	}
	return r.Gate.Call(ctx, call)
}

func (f *forwarder) Definition(ctx context.Context, name string) (*upstream.Tool, error) {
	// What is checked must be what runs, not what a process before it declared.
	if _, err := f.route.Tie(ctx); err != nil {
		return nil, err
	}
	return f.route.Tool(ctx, name)
}

func (f *forwarder) Process(ctx context.Context) (string, error) { return f.route.Tie(ctx) }

func (f *forwarder) Forward(ctx context.Context, arguments rawjson.Value) (wire.Reply, error) {
	params := f.params
	if string(arguments) != string(f.arguments) {
		params = params.With("arguments", arguments)
	}
	return f.route.Do(ctx, wire.CallTool, params, f.client)
}
