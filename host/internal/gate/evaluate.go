package gate

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/handle"
	"github.com/toolgate-mcp/toolgate/host/internal/limit"
	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/policy/schema"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// Stage is one of the checks, in their order.
type Stage int

// The stages.
const (
	AtPolicy Stage = iota
	AtDefinition
	AtHandles
	AtLimits
	AtPlugins
	AtApproval
)

// Decision is what the checks make of a call, and the effects that it wants. It goes on
// to hold what came of the call, as the one source for the log, the metrics and the playground.
type Decision struct {
	Call
	Target    *Target
	Stage     Stage   // the last that was reached
	Denial    *Denial // nil if the call may go on
	WouldDeny *Denial // the first denial that report mode let through
	Approval  *Denial // set if a person must decide first: the answer until one has
	Plugins   []PluginRun
	Record    audit.Decision // set by Admit or Refuse

	gate     *Gate
	server   Server
	judged   policy.Input // holds a plugin's replacement arguments, once there are any
	rewriter *policy.PluginUse
	claim    *handle.Claim
	charges  []policy.Charge
	wanted   []limit.Charge // the counters of charges
	looked   bool           // at whether they have room

	// Room for the usual call, which spares it allocations.
	names    [8]string
	counters [2]limit.Charge
}

// Evaluate runs the checks in order, and the first denial wins. It takes, holds and records nothing.
func (g *Gate) Evaluate(ctx context.Context, target *Target, call Call, server Server) *Decision {
	d := &Decision{Call: call, Target: target, gate: g, server: server}
	d.judged = policy.Input{Tool: call.Tool, Arguments: call.Arguments, Grant: call.Grant.Name, Labels: call.Grant.Labels}
	switch d.Denial = d.checkOpen(); {
	case d.Denial != nil:
	case call.Method == "":
		d.Denial = d.checkCall(ctx)
	case !target.Rules.Opens(call.Method):
		d.Denial = deny(policy.ToolDenied, "/methods", "%v", ErrClosed(call.Method))
		d.Denial.Failure = ErrClosed(call.Method)
	}
	return d
}

// ErrClosed is the answer to a method that the policy does not open.
func ErrClosed(method string) error {
	if strings.HasPrefix(method, "tasks/") {
		return wire.Errorf(mcp.METHOD_NOT_FOUND, "the gateway does not serve tasks; call the tool directly")
	}
	return wire.Errorf(mcp.METHOD_NOT_FOUND, "method %q is unknown or closed; the operator opens methods under \"methods\" in the policy", method)
}

// checkOpen comes before the policy, and report mode does not soften it.
func (d *Decision) checkOpen() *Denial {
	if f := d.gate.Frozen(d.Grant); f != nil {
		return frozen(f)
	}
	if fault := d.Target.Rules.Fault; fault != nil {
		closed := deny(policy.Unavailable, "", "this grant's rules do not load, so the gateway forwards nothing. Tell the operator, who can see why in 'toolgate status'.")
		closed.cause = fault
		return closed
	}
	return nil
}

// checkCall starts over when a plugin replaces the arguments.
func (d *Decision) checkCall(ctx context.Context) *Denial {
	checks := [...]func(*Decision, context.Context) *Denial{
		AtPolicy: (*Decision).checkPolicy, AtDefinition: (*Decision).checkDefinition, AtHandles: (*Decision).checkHandles,
		AtLimits: (*Decision).checkLimits, AtPlugins: (*Decision).checkPlugins, AtApproval: (*Decision).checkApproval,
	}
	for next := AtPolicy; next <= AtApproval; next++ {
		rewriter := d.rewriter
		d.Stage = next
		if denial := checks[next](d, ctx); denial != nil {
			return denial
		}
		if d.rewriter != rewriter {
			next = AtPolicy - 1
		}
	}
	return nil
}

// enforce is where report mode differs: it notes a denial and lets the call go on.
func (d *Decision) enforce(denial *Denial) *Denial {
	if denial == nil || !d.Target.Rules.Report || denial.Hidden || denial.Code == policy.Unavailable {
		return denial
	}
	if d.WouldDeny == nil {
		d.WouldDeny, denial.stage = denial, d.Stage
	}
	return nil
}

func (d *Decision) checkPolicy(context.Context) *Denial {
	return d.enforce(byPolicy(d.Target.Rules.Judge(&d.judged)))
}

// checkDefinition holds the tool to its pin, and its guards and the arguments to its schema.
func (d *Decision) checkDefinition(ctx context.Context) *Denial {
	rules, pins := d.Target.Rules, d.Target.Pins
	rule, guarded := rules.ValidatesArguments(d.Tool), len(rules.GuardRules(d.Tool)) > 0
	if rule == "" && !guarded && pins == nil {
		return nil
	}
	definition, inputSchema, err := d.server.Tool(ctx, d.Tool)
	if err != nil {
		return Unreachable(err)
	}
	if pins != nil && (definition == nil || !pins.Holds(d.Tool, definition)) {
		return deny(policy.ToolChanged, "", "%s is not the tool that the operator reviewed: it is new, changed or gone. Ask the operator to review and pin it.", d.Tool)
	}
	if inputSchema == nil {
		inputSchema = schema.New(nil)
	}
	if guarded {
		if denial := d.enforce(byPolicy(rules.CheckGuards(d.Tool, inputSchema.Text))); denial != nil {
			return denial
		}
	}
	if rule == "" {
		return nil
	}
	return d.enforce(d.checkSchema(ctx, rule, inputSchema))
}

func (d *Decision) checkSchema(ctx context.Context, rule string, inputSchema *schema.Schema) *Denial {
	shown := func(path []string) []string { return d.Target.Rules.RedactPath(d.judged.Arguments, path) }
	switch mismatch, err := inputSchema.Check(ctx, d.Grant.ID, d.judged.Arguments, shown); {
	case err != nil && ctx.Err() != nil:
		return Unreachable(context.Cause(ctx))
	case err != nil:
		unusable := deny(policy.ArgumentDenied, rule, "The arguments of %s cannot be checked, because the server lists no usable schema for it. Tell the operator.", d.Tool)
		unusable.cause = err
		return unusable
	case mismatch != "":
		return deny(policy.ArgumentDenied, rule, "This call to %s does not fit the tool's schema: %s.", d.Tool, mismatch)
	}
	return nil
}

// checkHandles checks ownership, and that there is a place for what the call creates.
func (d *Decision) checkHandles(ctx context.Context) *Denial {
	steps, denial := d.Target.Rules.Steps(&d.judged)
	if d.Resumes { // the running call holds the reservations
		steps = slices.DeleteFunc(steps, func(s policy.Step) bool { return s.Role == policy.Create })
		for i := range steps {
			steps[i].Role = policy.Use
		}
	}
	if d.claim = nil; len(steps) == 0 {
		return byPolicy(denial)
	}
	caller := handle.Caller{Grant: d.Grant.Name, GrantID: d.Grant.ID, Upstream: d.Target.Upstream, Timeout: d.Target.Timeout}
	var err error
	if slices.ContainsFunc(steps, func(s policy.Step) bool { return s.Kind.InProcess }) {
		if caller.Process, err = d.server.Process(ctx); err != nil {
			return Unreachable(err)
		}
	}
	if d.claim, denial, err = d.gate.Handles.Check(ctx, caller, steps); err != nil {
		return d.unavailable("check who owns what", err)
	}
	return byPolicy(denial)
}

// maxApprovalSize bounds what is stored for, and shown to, a person.
const maxApprovalSize = 1 << 20

func (d *Decision) checkApproval(ctx context.Context) *Denial {
	rule, denial := d.Target.Rules.Approval(&d.judged)
	if denial := d.enforce(byPolicy(denial)); denial != nil {
		return cmp.Or(d.lookAtLimits(ctx), denial)
	}
	switch {
	case d.Resumes:
		d.Approval = nil
	case rule != "":
		d.Approval = d.pending(rule, d.Target.Rules.ApprovalNote(d.Tool, rule))
	case d.Approval == nil && d.Waited != nil: // a person's answer holds even if nothing would ask any more
		d.Approval = d.pending(d.Waited.Rule, d.Target.Rules.ApprovalNote(d.Tool, ""))
	}
	if d.Approval != nil && len(d.judged.Arguments) > maxApprovalSize {
		return cmp.Or(d.lookAtLimits(ctx), deny(policy.ApprovalDenied, d.Approval.Rule, "%s needs a person's approval, and nobody can review more than 1 MiB of arguments. Send less.", d.Tool))
	}
	return nil
}
