// Package gate is the one place that admits a tool call.
package gate

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/approval"
	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/handle"
	"github.com/toolgate-mcp/toolgate/host/internal/limit"
	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/policy/pin"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/rules"
	"github.com/toolgate-mcp/toolgate/host/internal/telemetry"
	"github.com/toolgate-mcp/toolgate/host/internal/upstream"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// Gate judges calls, records them and forwards those that pass.
type Gate struct {
	Counters limit.Counters
	// PolicyRoot is left out of a policy's path where that names a counter, so
	// that replicas in different folders agree. Empty for a lone gateway.
	PolicyRoot string
	Handles    *handle.Registry
	Approvals  *approval.Desk                   // nil in a trial, where a call stops at the question
	Opened     func(*approval.Request)          // told of each new request; it must not block
	Frozen     func(*grant.Grant) *grant.Freeze // nil in a trial
	Audit      Recorder
	Metrics    *telemetry.Metrics
	Log        *slog.Logger
	Now        func() time.Time

	running    running
	complaints sometimes
}

// Recorder keeps decisions, and what came of them.
type Recorder interface {
	Decide(*audit.Decision) error
	Conclude(*audit.Outcome) error
}

// Omissions are checks that a trial lacks the facts for. A served call has none.
type Omissions struct {
	Schema, Handles, Plugins, Results bool
}

// ErrNotSent is how an Upstream outside package upstream says that a call never left.
var ErrNotSent = errors.New("the call did not reach the upstream")

func notSent(err error) bool { return upstream.NotSent(err) || errors.Is(err, ErrNotSent) }

// Upstream is where one call goes.
type Upstream interface {
	// Definition is the tool as the upstream lists it; nil if it does not.
	Definition(ctx context.Context, tool string) (*upstream.Tool, error)
	// Process names the process that will get the call; empty if there is none of ours.
	Process(ctx context.Context) (string, error)
	// Forward sends the call, with the arguments that were judged.
	Forward(ctx context.Context, arguments rawjson.Value) (wire.Reply, error)
}

// Call is one tools/call.
type Call struct {
	Tool      string
	Arguments rawjson.Value
	Grant     *grant.Grant
	Rules     *rules.Rules
	Session   string    // empty where the client has none
	Client    string    // the remote address
	Pins      *pin.Pins // nil if the upstream has none
	Upstream  Upstream
	Timeout   time.Duration // the upstream's
	// Lifetime bounds a call that must run on after its client has gone.
	Lifetime context.Context
	Capture  bool // record the arguments' values, less what the policy redacts
	Omit     Omissions

	Approval config.Approvals
	Waiting  context.Context // ends when nobody waits for the answer any more
	Stopping context.Context // ends when the gateway begins to stop
	// Renew is the same call under the grant and the policy as they are now.
	Renew func() (*Call, error)
}

// passage is a call on its way through the gate.
type passage struct {
	*Gate
	*Call
	method      string      // of a request that is not a tool call
	redactors   []string    // the plugins that changed the result
	judged      policy.Call // holds a plugin's replacement arguments, once there are any
	began       time.Time
	stage       stage
	resumed     bool
	dry         bool // a preview
	ticket      *handle.Ticket
	reservation *limit.Reservation
	named       *handle.Handle
	rewriter    *policy.PluginUse // the plugin that replaced the arguments
	asker       *refusal          // set if a plugin wants a person to decide
	wouldDeny   *refusal          // the first refusal that report mode let through
	id          string            // of the decision, once it is on record

	question   *approval.Query // set once a person has been asked
	approvalID string
	joined     string            // the request that the call has already waited on
	joinedRule string            // the rule that made it wait
	approved   *approval.Request // the approval that it has used
}

func (g *Gate) begin(c *Call) *passage {
	return &passage{Gate: g, Call: c, began: g.Now(), judged: policy.Call{Tool: c.Tool, Arguments: c.Arguments, Grant: c.Grant.Name, Labels: c.Grant.Labels}}
}

// Call answers a tool call with a refusal or with the upstream's reply. An error
// is the upstream's failure.
func (g *Gate) Call(ctx context.Context, c *Call) (wire.Reply, error) {
	ctx, tracked := g.track(ctx, c.Grant)
	defer g.untrack(tracked)
	p := g.begin(c)
	refused := p.admit(ctx)
	if refused != nil && refused.Code == policy.ApprovalPending && p.question != nil {
		settled := p.awaitPerson(ctx)
		p.began = g.Now() // the wait is not the gateway's latency
		if settled {
			p, refused = p.judgeAgain(ctx)
		}
	}
	if refused == nil {
		refused = p.connect(ctx)
	}
	if cancelledByFreeze(ctx) {
		refused = frozen(g.Frozen(p.Grant))
	}
	if refused = p.record(refused); refused != nil {
		p.refund(ctx)
		g.Metrics.Added(g.Now().Sub(p.began))
		return refused.reply(p.id), nil
	}
	return p.forward(ctx)
}

// connect comes before the record, so that the log does not say allow of a call that has no server to go to.
func (p *passage) connect(ctx context.Context) *refusal {
	began := p.Now()
	_, err := p.Upstream.Process(ctx)
	p.began = p.began.Add(p.Now().Sub(began)) // a start is not the gateway's latency
	if err != nil {
		return unreachable(err)
	}
	return nil
}

func (p *passage) forward(ctx context.Context) (wire.Reply, error) {
	if p.ticket != nil && p.ticket.Changes() && ctx.Err() == nil {
		ctx = p.Lifetime // or a sandbox could be made that nobody owns
	}
	sent := p.Now()
	reply, err := p.Upstream.Forward(ctx, p.judged.Arguments)
	latency := p.Now().Sub(sent)
	if notSent(err) {
		p.refund(ctx)
	}
	reply, withheld := p.settleHandles(ctx, reply)
	if err == nil && withheld == nil && !p.Omit.Results {
		reply, withheld = p.checkReply(ctx, reply)
	}
	if err != nil && cancelledByFreeze(ctx) {
		withheld = interrupted(p.Tool)
	}
	p.conclude(reply, err, withheld, latency)
	p.Metrics.Added(p.Now().Sub(p.began) - latency)
	if withheld != nil && (err == nil || withheld.Code == policy.Frozen) {
		return withheld.reply(p.id), nil
	}
	return reply, err
}

// Resume judges the retry with which a client answers a running call's
// questions. That call has been charged and approved, so the retry is not.
func (g *Gate) Resume(ctx context.Context, c *Call) (denial wire.Reply, denied bool) {
	p := g.begin(c)
	p.resumed = true
	defer p.cancelHandles(ctx) // the running call has a ticket of its own
	if refused := p.record(p.admit(ctx)); refused != nil {
		return refused.reply(p.id), true
	}
	return wire.Reply{}, false
}

// stage is one of admit's checks, in their order.
type stage int

const (
	atPolicy stage = iota
	atDefinition
	atHandles
	atLimits
	atPlugins
	atApproval
)

// admit runs the checks in order. The first refusal wins.
func (p *passage) admit(ctx context.Context) *refusal {
	p.stage = atPolicy
	if r := p.checkOpen(); r != nil {
		return r
	}
	if r := p.enforce(byPolicy(p.Rules.Judge(&p.judged))); r != nil {
		return r
	}
	p.stage = atDefinition
	if r := p.checkDefinition(ctx); r != nil {
		return r
	}
	p.stage = atHandles
	if r := p.claimHandles(ctx); r != nil {
		return r
	}
	p.stage = atLimits
	if r := p.enforce(p.reserve(ctx, p.dry)); r != nil {
		return r
	}
	p.stage = atPlugins
	rewritten, r := p.runPlugins(ctx)
	if r != nil {
		return r
	}
	if rewritten {
		p.refund(ctx)
		return p.admit(ctx)
	}
	p.stage = atApproval
	return p.approve(ctx)
}

// enforce is where report mode differs: it notes a refusal and lets the call go on.
func (p *passage) enforce(r *refusal) *refusal {
	if r == nil || !p.Rules.Report || r.Hidden || r.Code == policy.Unavailable {
		return r
	}
	if p.wouldDeny == nil {
		p.wouldDeny, r.stage = r, p.stage
	}
	return nil
}

// Refuses reports whether the policy's own rules refuse the call, before
// anything is counted, run or recorded.
func (g *Gate) Refuses(c *Call) bool {
	p := g.begin(c)
	return p.checkOpen() != nil || p.enforce(byPolicy(c.Rules.Judge(&p.judged))) != nil
}
