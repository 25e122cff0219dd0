package gateway

import (
	"bytes"
	"cmp"
	"context"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/toolgate-mcp/toolgate/host/internal/gate"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/policy/schema"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/upstream"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// Request is a tool call, or another request that is forwarded.
type Request struct {
	Method    string
	Params    rawjson.Value
	Subject   string // the tool, the prompt or the resource
	Arguments rawjson.Value
	Client    upstream.Client
	Resumes   bool                    // see gate.Call; it is judged and recorded, and not sent
	Done      <-chan struct{}         // closed once nobody waits for the answer
	Cancel    context.CancelCauseFunc // of the request's context, for a freeze
	// Verify, if set, may refuse a call by its tool's definition. It is not asked about one that the
	// policy refuses, which must neither start the upstream nor learn that a hidden tool exists.
	Verify func(*upstream.Tool) error
}

// call is a Request on its way, and its upstream as the gate sees it.
type call struct {
	Request
	*Gateway
	grant   *grant.Grant // as the call began
	target  *Target
	route   upstream.Route // a copy, since it may be tied to a process
	waited  *gate.Denial
	began   time.Time
	counted int // how many of its decision's plugin runs are in the metrics
}

func (t *Target) begin(r Request) *call {
	return &call{Request: r, Gateway: t.caller.gateway, grant: t.caller.Grant, target: t, route: t.Route, began: time.Now()}
}

// Call answers a request with a denial or with the upstream's reply. An error is the upstream's failure, or Verify's.
func (t *Target) Call(ctx context.Context, r Request) (wire.Reply, error) {
	if isListing(r.Method) {
		return t.list(ctx, r)
	}
	c := t.begin(r)
	c.calls.add(c)
	defer c.calls.remove(c)
	return c.run(ctx)
}

// isListing is true of what clients ask for by themselves, which a freeze leaves and the log omits.
func isListing(method string) bool {
	switch mcp.MCPMethod(method) {
	case mcp.MethodPromptsList, mcp.MethodResourcesList, mcp.MethodResourcesTemplatesList, mcp.MethodCompletionComplete:
		return true
	}
	return false
}

func (t *Target) list(ctx context.Context, r Request) (wire.Reply, error) {
	if !t.Rules.Opens(r.Method) {
		return wire.Reply{}, gate.ErrClosed(r.Method)
	}
	reply, err := t.Route.Do(ctx, r.Method, r.Params, r.Client)
	return reply, t.NoteNoRoom(ctx, r.Method, err)
}

func (c *call) run(ctx context.Context) (wire.Reply, error) {
	defer c.route.Untie()
	d := c.evaluate(ctx)
	if err := c.verify(ctx, d); err != nil {
		return wire.Reply{}, err
	}
	admission, denial := c.Gate.Admit(ctx, d)
	switch {
	case denial != nil && denial.Request != nil && c.waited == nil:
		return c.awaitPerson(ctx, d, denial)
	case denial != nil:
		return c.refuse(ctx, d, denial), nil
	}
	switch c.observeDecision(d); {
	case c.Resumes:
		return wire.Reply{}, nil
	case c.Method != wire.CallTool:
		return c.route.Do(ctx, c.Method, c.Params, c.Client)
	}
	return c.forward(ctx, admission)
}

func (c *call) evaluate(ctx context.Context) *gate.Decision {
	judged := gate.Call{
		Grant: c.target.caller.Grant, Session: c.route.Session, Client: c.target.caller.Client,
		Tool: c.Subject, Arguments: c.Arguments, Resumes: c.Resumes, Waited: c.waited, Done: c.Done,
	}
	if c.Method != wire.CallTool {
		judged.Method = c.Method
	}
	return c.Gate.Evaluate(ctx, &c.target.Target, judged, c)
}

func (c *call) verify(ctx context.Context, d *gate.Decision) error {
	if settled := d.Denial != nil && (d.Stage == gate.AtPolicy || d.Denial.Failure != nil); c.Verify == nil || settled {
		return nil
	}
	tool, err := c.lookUp(ctx, c.Subject)
	if err != nil {
		d.Denial = cmp.Or(d.Denial, gate.Unreachable(err))
	} else if tool != nil {
		return c.Verify(tool)
	}
	return nil
}

func (c *call) refuse(ctx context.Context, d *gate.Decision, denial *gate.Denial) wire.Reply {
	reply := c.Gate.Refuse(ctx, d, denial)
	c.observeDecision(d)
	c.Metrics.Added(time.Since(c.began))
	return reply
}

// awaitPerson holds the call, free of charge, until a person has decided, and then judges
// it again under the grant and the policy as they are by then.
func (c *call) awaitPerson(ctx context.Context, d *gate.Decision, pending *gate.Denial) (wire.Reply, error) {
	if pending.Opened {
		c.Metrics.Approval("opened")
		c.Opened(pending.Request)
	}
	c.route.Untie()
	settled := c.hold(ctx, pending)
	if c.began = time.Now(); !settled { // the wait is not the gateway's latency
		return c.refuse(ctx, d, pending), nil
	}
	c.observePlugins(d)
	if err := context.Cause(c.grant.Context()); err != nil {
		return c.refuse(ctx, d, gate.Unreachable(wire.Errorf(wire.CodeRefused, "the grant ended while the call waited: %v", err))), nil
	}
	caller, err := c.Resolve(ctx, c.grant)
	if err != nil {
		return c.refuse(ctx, d, gate.Unreachable(wire.Errorf(wire.CodeRefused, "%v", err))), nil
	}
	defer caller.Release()
	caller.Client, c.route.Opener = c.target.caller.Client, caller.target.Route.Opener
	c.target, c.waited, c.counted = &caller.target, pending, 0
	return c.run(ctx)
}

// hold reports false if the decision takes longer than approvals.hold, or the client has gone.
func (c *call) hold(ctx context.Context, pending *gate.Denial) bool {
	ctx, cancel := context.WithTimeout(ctx, c.target.caller.snapshot.Config.Approvals.Hold)
	defer cancel()
	go func() {
		select {
		case <-c.Done:
		case <-c.Draining():
		case <-ctx.Done():
		}
		cancel()
	}()
	return c.Gate.Approvals.Await(ctx, pending.Query, pending.Request.ID)
}

func (c *call) forward(ctx context.Context, a *gate.Admission) (wire.Reply, error) {
	if a.MustFinish() && ctx.Err() == nil { // or a sandbox could be made that nobody owns
		var release func()
		ctx, release = c.Lifetime(c.grant)
		defer release()
	}
	params := c.Params
	if !bytes.Equal(a.Arguments(), c.Arguments) {
		params = params.With("arguments", a.Arguments())
	}
	sent := time.Now()
	reply, err := c.route.Do(ctx, wire.CallTool, params, c.Client)
	reply, err = c.Gate.Finish(ctx, a, gate.Result{Reply: reply, Err: err, NotSent: err != nil && upstream.NotSent(err), Latency: time.Since(sent)})
	c.observeOutcome(a)
	return reply, err
}

// Tool is for the gate.
func (c *call) Tool(ctx context.Context, name string) (rawjson.Value, *schema.Schema, error) {
	tool, err := c.lookUp(ctx, name)
	if tool == nil {
		return nil, nil, err
	}
	return tool.Definition, tool.Schema, nil
}

// lookUp asks the process that will get the call, since one before it may have declared something else.
func (c *call) lookUp(ctx context.Context, name string) (*upstream.Tool, error) {
	if _, err := c.Process(ctx); err != nil {
		return nil, err
	}
	return c.route.Tool(ctx, name)
}

// Process is for the gate.
func (c *call) Process(ctx context.Context) (string, error) {
	asked := time.Now()
	process, err := c.route.Tie(ctx)
	c.began = c.began.Add(time.Since(asked)) // a start is not the gateway's latency
	if err != nil && upstream.NoRoom(err) {
		err = gate.NoRoom{Err: err}
	}
	return process, err
}
