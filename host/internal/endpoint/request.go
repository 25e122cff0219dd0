package endpoint

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/gate"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/policy/pin"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/rules"
	"github.com/toolgate-mcp/toolgate/host/internal/upstream"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
	"github.com/toolgate-mcp/toolgate/host/internal/wire/budget"
)

// request is one HTTP request. Its fields are filled in as it passes the door.
type request struct {
	*Endpoint
	http   *http.Request
	client string // the remote address
	out    *stream
	set    *rules.Set // nil once it has been let go

	settings   *config.Config // the Set's, for a pending call that outlives the request
	grant      *grant.Grant
	rules      *rules.Rules
	pins       *pin.Pins
	timeout    time.Duration // the upstream's
	grantState *grantState
	route      upstream.Route

	message *wire.Message
	modern  bool
	hasSlot bool
	large   bool
	claim   budget.Claim
	resumed *budget.Claim // of the pending call that this request took up
}

// releaseSet is also called early by streams that outlive reloads.
func (r *request) releaseSet() {
	if r.set != nil {
		r.set.Release()
		r.set = nil
	}
}

func (r *request) post() (wire.Reply, error) {
	if err := r.read(); err != nil {
		return wire.Reply{}, err
	}
	serve := r.serveLegacy
	if r.modern = r.isModern(); r.modern {
		serve = r.serveModern
	}
	reply, err := serve()
	if method := r.message.Method; method != wire.CallTool && upstream.NoRoom(err) { // an agent may never get as far as a call
		err = r.Gate.Fail(method, r.otherRequest(), err)
	}
	return reply, err
}

// otherRequest is a request that is not a tool call, as the gate sees it.
func (r *request) otherRequest() *gate.Call {
	subject := wire.Subject(r.message.Method, r.message.Params).Text()
	return &gate.Call{Tool: subject, Grant: r.grant, Rules: r.rules, Session: r.route.Session, Client: r.client}
}

func (r *request) isModern() bool {
	return r.message.Params.Get("_meta").Get(mcp.MetaKeyProtocolVersion) != nil ||
		r.http.Header.Get(mcp.HeaderProtocolVersion) >= mcp.ProtocolVersion20260728 && r.message.Method != wire.Initialize
}

// respond ends the request with its reply, its error, or no body at all.
func (r *request) respond(reply wire.Reply, err error) {
	r.dropBody()
	status := http.StatusOK
	switch rejected, isRejection := errors.AsType[rejection](err); {
	case errors.Is(err, errNoRoute):
		http.Error(r.out, err.Error(), http.StatusNotFound)
		return
	case isRejection:
		status, reply = rejected.status, wire.Failure(err)
	case err != nil:
		reply = wire.Failure(err)
	case reply.Result == nil && reply.Error == nil:
		r.out.finish(emptyStatus(r.http.Method), nil)
		return
	}
	if r.modern && status == http.StatusOK {
		status, reply = modernReply(r.message.Method, reply)
	}
	id := rawjson.Value("null")
	if r.message != nil && r.message.IsRequest() {
		id = r.message.ID
	}
	m := r.fit(wire.Message{ID: id, Reply: reply})
	r.out.finish(status, &m)
}

func emptyStatus(method string) int {
	if method == http.MethodPost {
		return http.StatusAccepted
	}
	return http.StatusNoContent
}

// relay serves the requests that mean the same in both eras.
func (r *request) relay(ctx context.Context, params rawjson.Value, client upstream.Client) (wire.Reply, error) {
	if params.Get("inputResponses") != nil && !opensInputRequests(r.rules) {
		params = params.With("inputResponses", nil)
	}
	switch method := r.message.Method; {
	case method == wire.CallTool:
		return r.callTool(ctx, params, client)
	case method == wire.ListTools:
		return r.listTools(ctx, params, client)
	case !isListing(method):
		return r.Gate.Request(ctx, method, r.otherRequest(), func(ctx context.Context) (wire.Reply, error) { return r.route.Do(ctx, method, params, client) })
	case !r.rules.Opens(method):
		return wire.Reply{}, gate.ErrClosed(method)
	default:
		return r.route.Do(ctx, method, params, client)
	}
}

// isListing is true of what clients ask for by themselves, which a freeze leaves and the log omits.
func isListing(method string) bool {
	switch mcp.MCPMethod(method) {
	case mcp.MethodPromptsList, mcp.MethodResourcesList, mcp.MethodResourcesTemplatesList, mcp.MethodCompletionComplete:
		return true
	}
	return false
}

// info is what the upstream says of itself. A closed one is not started, but its clients
// may connect, so that they hear when it opens.
func (r *request) info(ctx context.Context) (upstream.Info, error) {
	if r.rules.Fault == nil {
		return r.route.Info(ctx)
	}
	return upstream.Info{Server: r.Upstreams.Identity(), Capabilities: rawjson.Empty, Extra: rawjson.Empty}, nil
}

// listTools answers with one page, so that no page can escape the filter.
func (r *request) listTools(ctx context.Context, params rawjson.Value, client upstream.Client) (wire.Reply, error) {
	if cursor := params.Get("cursor"); !cursor.Missing() && string(cursor) != `""` {
		return wire.Reply{}, wire.Errorf(mcp.INVALID_PARAMS, "the gateway lists all tools on one page, so it has issued no cursor")
	}
	if r.rules.Fault != nil {
		return wire.Reply{}, wire.Errorf(wire.CodeUnavailable, "this grant's rules do not load; the operator can see why in 'toolgate status'")
	}
	listing, err := r.route.Tools(ctx, params, client)
	if err != nil {
		return wire.Reply{}, err
	}
	shown := []rawjson.Value{}
	for _, tool := range listing.Tools {
		if r.rules.Lists(tool.Name) && (r.pins == nil || r.pins.Holds(tool.Name, tool.Definition)) {
			shown = append(shown, r.forEra(tool.Definition))
		}
	}
	// The policy can change at any time, so the upstream's promise of freshness is not ours.
	return wire.Reply{Result: listing.Extra.With("ttlMs", nil).With("tools", rawjson.ListOf(shown))}, nil
}

// forEra drops an output schema for anything but an object, on which legacy
// clients would refuse the whole list.
func (r *request) forEra(definition rawjson.Value) rawjson.Value {
	if schema := definition.Get("outputSchema"); !r.modern && schema != nil && schema.Get("type").Text() != "object" {
		return definition.With("outputSchema", nil)
	}
	return definition
}
