package gate

import (
	"context"

	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/upstream"
)

// checkDefinition holds the tool to its pin, and its guards and the arguments to its schema.
func (p *passage) checkDefinition(ctx context.Context) *refusal {
	rule, guarded := p.Rules.ValidatesArguments(p.Tool), len(p.Rules.GuardRules(p.Tool)) > 0
	if p.Omit.Schema {
		rule, guarded = "", false
	}
	if rule == "" && !guarded && p.Pins == nil {
		return nil
	}
	tool, err := p.Upstream.Definition(ctx, p.Tool)
	if err != nil {
		return unreachable(err)
	}
	if tool == nil {
		tool = upstream.NewTool(nil)
	}
	definition := tool.Definition
	if p.Pins != nil && (definition == nil || !p.Pins.Holds(p.Tool, definition)) {
		return refuse(policy.ToolChanged, "", "%s is not the tool that the operator reviewed: it is new, changed or gone. Ask the operator to review and pin it.", p.Tool)
	}
	if guarded {
		if r := p.enforce(byPolicy(p.Rules.CheckGuards(p.Tool, definition.Get("inputSchema")))); r != nil {
			return r
		}
	}
	if rule == "" {
		return nil
	}
	shown := func(path []string) []string { return p.Rules.RedactPath(p.judged.Arguments, path) }
	mismatch, err := tool.Schema.Check(ctx, p.Grant.ID, p.judged.Arguments, shown)
	if err != nil && ctx.Err() != nil {
		return unreachable(context.Cause(ctx))
	} else if err != nil {
		r := refuse(policy.ArgumentDenied, rule, "The arguments of %s cannot be checked, because the server lists no usable schema for it. Tell the operator.", p.Tool)
		r.cause = err
		return p.enforce(r)
	}
	if mismatch != "" {
		return p.enforce(refuse(policy.ArgumentDenied, rule, "This call to %s does not fit the tool's schema: %s.", p.Tool, mismatch))
	}
	return nil
}
