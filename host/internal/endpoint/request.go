package endpoint

import (
	"context"
	"errors"
	"net/http"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/gateway"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/upstream"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
	"github.com/toolgate-mcp/toolgate/host/internal/wire/budget"
)

// request is one HTTP request. Its fields are filled in as it passes the door.
type request struct {
	*Endpoint
	http   *http.Request
	out    *stream
	config *config.Config

	grant      *grant.Grant
	caller     *gateway.Caller // nil once it has been let go
	target     *gateway.Target
	grantState *grantState

	message *wire.ClientMessage
	modern  bool
	hasSlot bool
	large   bool
	claim   budget.Claim
	resumed *budget.Claim // of the pending call that this request took up
}

// releaseCaller is also called early by streams that outlive reloads.
func (r *request) releaseCaller() {
	if r.caller != nil {
		r.caller.Release()
		r.caller = nil
	}
}

func (r *request) post() (wire.Reply, error) {
	if err := r.read(); err != nil {
		return wire.Reply{}, err
	}
	if r.modern = r.isModern(); r.modern {
		return r.serveModern()
	}
	return r.serveLegacy()
}

func (r *request) isModern() bool {
	return r.message.Meta.Get(mcp.MetaKeyProtocolVersion) != nil ||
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
func (r *request) relay(ctx context.Context, call gateway.Request) (_ wire.Reply, err error) {
	m := r.message
	if m.InputResponses != nil && !opensInputRequests(r.target.Rules) {
		call.Params = call.Params.With("inputResponses", nil)
	}
	switch call.Method, call.Done = m.Method, r.http.Context().Done(); m.Method {
	case wire.ListTools:
		return r.listTools(ctx, call.Params, call.Client)
	case wire.CallTool:
		if call.Subject, call.Arguments, err = m.ToolCall(); err != nil {
			return wire.Reply{}, err
		}
		if r.modern {
			call.Verify = r.checkParamHeaders
		}
	default:
		call.Subject = m.Subject.Text()
	}
	return r.target.Call(ctx, call)
}

// listTools answers with one page, so that no page can escape the filter.
func (r *request) listTools(ctx context.Context, params rawjson.Value, client upstream.Client) (wire.Reply, error) {
	if cursor := params.Get("cursor"); !cursor.Missing() && string(cursor) != `""` {
		return wire.Reply{}, wire.Errorf(mcp.INVALID_PARAMS, "the gateway lists all tools on one page, so it has issued no cursor")
	}
	shown, extra, err := r.target.Tools(ctx, params, client)
	if err != nil {
		return wire.Reply{}, err
	}
	for i, definition := range shown {
		shown[i] = r.forEra(definition)
	}
	// The policy can change at any time, so the upstream's promise of freshness is not ours.
	return wire.Reply{Result: extra.With("ttlMs", nil).With("tools", rawjson.ListOf(shown))}, nil
}

// forEra drops an output schema for anything but an object, on which legacy
// clients would refuse the whole list.
func (r *request) forEra(definition rawjson.Value) rawjson.Value {
	if schema := definition.Get("outputSchema"); !r.modern && schema != nil && schema.Get("type").Text() != "object" {
		return definition.With("outputSchema", nil)
	}
	return definition
}
