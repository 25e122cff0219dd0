package admin

import (
	"context"
	"net/http"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/gate"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

func (a *API) play(r *request) (any, error) {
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

func (a *API) preview(r *request, g *grant.Grant, tool string, arguments rawjson.Value) ([]gate.Step, error) {
	if status := g.Status(); status != "active" {
		return nil, failf(http.StatusBadRequest, "grant %q is %s, so all its requests are refused", g.Name, status)
	}
	ctx, cancel := context.WithTimeout(r.Context(), upstreamTimeout)
	defer cancel()
	caller, err := a.Core.Resolve(ctx, g)
	if err != nil {
		return nil, failf(http.StatusBadRequest, "%v", err)
	}
	defer caller.Release()
	return caller.Target("").Explain(ctx, tool, arguments), nil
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
