package gate

import (
	"context"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// Request passes a request other than a tool call, such as a resource read, to send.
// The policy only opens or closes its method. c.Tool names the resource or the prompt.
func (g *Gate) Request(ctx context.Context, method string, c *Call, send func(context.Context) (wire.Reply, error)) (wire.Reply, error) {
	ctx, tracked := g.track(ctx, c.Grant)
	defer g.untrack(tracked)
	p := g.begin(c)
	p.method = method
	refused := p.checkOpen()
	if refused == nil && !c.Rules.Opens(method) {
		refused = refuse(policy.ToolDenied, "/methods", "%v", ErrClosed(method))
		refused.failure = ErrClosed(method)
	}
	if refused = p.record(refused); refused != nil {
		return refused.asError(p.id), nil
	}
	return send(ctx)
}

// ErrClosed is the answer to a method that the policy does not open.
func ErrClosed(method string) error {
	if strings.HasPrefix(method, "tasks/") {
		return wire.Errorf(mcp.METHOD_NOT_FOUND, "the gateway does not serve tasks; call the tool directly")
	}
	return wire.Errorf(mcp.METHOD_NOT_FOUND, "method %q is unknown or closed; the operator opens methods under \"methods\" in the policy", method)
}

// Fail records a request that its upstream's failure kept from being judged, and returns that failure.
func (g *Gate) Fail(method string, c *Call, err error) error {
	p := g.begin(c)
	if method != wire.CallTool {
		p.method = method
	}
	p.record(unreachable(err))
	return err
}
