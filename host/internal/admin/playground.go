package admin

import (
	"context"
	"net/http"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/gate"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/rules"
	"github.com/toolgate-mcp/toolgate/host/internal/upstream"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

func (a *api) play(r *request) (any, error) {
	var body struct {
		Grant     string        `json:"grant"`
		Tool      string        `json:"tool"`
		Arguments rawjson.Value `json:"arguments"`
	}
	if err := r.decode(&body); err != nil {
		return nil, err
	}
	if body.Tool == "" {
		return nil, failf(http.StatusBadRequest, "name the tool to call")
	}
	arguments, err := parseArguments(body.Arguments, r.set.Config.Bounds.JSONDepth)
	if err != nil {
		return nil, err
	}
	g, err := a.Grants.Find(r.Context(), body.Grant)
	if err != nil {
		return nil, err
	}
	steps, err := a.preview(r, g, body.Tool, arguments)
	return map[string]any{"verdict": verdictOf(steps), "steps": steps}, err
}

// parseArguments also takes a string of JSON, which is how a page keeps large numbers whole.
func parseArguments(given rawjson.Value, maxDepth int) (rawjson.Value, error) {
	text := string(given)
	if strings.HasPrefix(text, `"`) {
		text = strings.TrimSpace(given.Text())
	}
	if text == "" || text == "null" {
		return nil, nil
	}
	arguments, err := rawjson.Parse([]byte(text), maxDepth)
	if err != nil {
		return nil, failf(http.StatusBadRequest, "the arguments are not valid JSON: %v", err)
	}
	if arguments[0] != '{' {
		return nil, failf(http.StatusBadRequest, "the arguments must be a JSON object")
	}
	return arguments, nil
}

func (a *api) preview(r *request, g *grant.Grant, tool string, arguments rawjson.Value) ([]gate.Step, error) {
	if status := g.Status(); status != "active" {
		return nil, failf(http.StatusBadRequest, "grant %q is %s, so all its requests are refused", g.Name, status)
	}
	ctx, cancel := context.WithTimeout(r.Context(), upstreamTimeout)
	defer cancel()
	own, err := r.set.For(ctx, g.Upstream, g.Policy)
	if err != nil {
		return a.Gate.Preview(ctx, &gate.Call{Tool: tool, Grant: g, Rules: rules.Closed(err)}), nil
	}
	u := r.set.Config.Upstreams[g.Upstream]
	opener, err := r.set.Opener(ctx, u, own)
	if err != nil {
		return nil, err
	}
	route := &upstream.Route{Pool: a.Upstreams, Upstream: u.Name, Grant: g.ID, Name: g.Name, Opener: opener}
	defer route.Untie()
	return a.Gate.Preview(ctx, &gate.Call{
		Tool: tool, Arguments: arguments, Grant: g, Rules: own, Pins: r.set.Pins(u.Name),
		Upstream: onlooker{route}, Timeout: u.Timeout, Lifetime: ctx,
	}), nil
}

func verdictOf(steps []gate.Step) string {
	verdict := "allow"
	for _, step := range steps {
		switch step.Outcome {
		case "deny":
			return "deny"
		case "ask":
			verdict = "ask"
		}
	}
	return verdict
}

// onlooker is an upstream that can be asked about its tools, but not called.
type onlooker struct{ route *upstream.Route }

func (o onlooker) Definition(ctx context.Context, name string) (*upstream.Tool, error) {
	if _, err := o.route.Tie(ctx); err != nil { // as for a served call
		return nil, err
	}
	return o.route.Tool(ctx, name)
}

func (o onlooker) Process(ctx context.Context) (string, error) { return o.route.Tie(ctx) }

func (onlooker) Forward(context.Context, rawjson.Value) (wire.Reply, error) {
	return wire.Reply{}, gate.ErrNotSent
}
