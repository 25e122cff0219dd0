package relay

import (
	"context"
	"maps"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/toolgate-mcp/toolgate/host/internal/mcphttp"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// modernVersion is the revision that a modern message names, and "" for a legacy one.
func modernVersion(m *wire.Message) string {
	return m.Params.Get("_meta").Get(mcp.MetaKeyProtocolVersion).Text()
}

// toolSchemas maps a tool's name to its definition, or to an absent rawjson.Value
// if it mirrors no argument in a header.
type toolSchemas struct{ sync.Map }

func (t *toolSchemas) learn(listing rawjson.Value) {
	for definition := range listing.Get("tools").Elements() {
		name := definition.Get("name").Text()
		if len(wire.HeaderBindings(definition)) == 0 {
			definition = nil
		}
		t.Store(name, definition)
	}
}

func (t *toolSchemas) headers(call *wire.Message) (headers map[string]string, known bool) {
	stored, known := t.Load(call.Params.Get("name").Text())
	if definition, _ := stored.(rawjson.Value); definition != nil {
		headers = wire.ParamHeaders(definition, call.Params)
	}
	return headers, known
}

func (r *relay) requestModern(ctx context.Context, m *wire.Message) (wire.Reply, error) {
	if m.Method == wire.CallTool {
		return r.callModern(ctx, m)
	}
	reply, err := r.postModern(ctx, m, nil)
	if m.Method == wire.ListTools {
		r.tools.learn(reply.Result)
	}
	return reply, err
}

// callModern repeats a call only if it was refused for headers that a changed schema explains.
func (r *relay) callModern(ctx context.Context, m *wire.Message) (wire.Reply, error) {
	headers, known := r.tools.headers(m)
	if !known {
		headers = r.fetchHeaders(ctx, m)
	}
	reply, err := r.postModern(ctx, m, headers)
	if reply.Code() == mcp.HEADER_MISMATCH {
		if fresh := r.fetchHeaders(ctx, m); !maps.Equal(fresh, headers) {
			return r.postModern(ctx, m, fresh)
		}
	}
	return reply, err
}

// fetchHeaders lists the tools, which the gateway gives on one page. If that
// fails the call still goes, and its own answer says what is wrong.
func (r *relay) fetchHeaders(ctx context.Context, call *wire.Message) map[string]string {
	meta := call.Params.Get("_meta").With("progressToken", nil).With(mcp.MetaKeyLogLevel, nil)
	_, _ = r.requestModern(ctx, &wire.Message{ID: call.ID, Method: wire.ListTools, Params: rawjson.Empty.With("_meta", meta)})
	headers, _ := r.tools.headers(call)
	return headers
}

func (r *relay) postModern(ctx context.Context, m *wire.Message, params map[string]string) (wire.Reply, error) {
	return r.post(ctx, m, mcphttp.Session{Version: modernVersion(m), Modern: true, Params: params})
}
