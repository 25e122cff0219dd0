package endpoint

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/upstream"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// serveModern serves a message of revision 2026-07-28.
func (r *request) serveModern() (wire.Reply, error) {
	m := r.message
	if m.Method == "" {
		return wire.Reply{}, reject(http.StatusBadRequest, mcp.INVALID_REQUEST, "clients of this revision send no responses")
	}
	if !m.IsRequest() {
		return wire.Reply{}, nil // it defines no notifications over HTTP
	}
	profile, err := r.checkModern()
	if err != nil {
		return wire.Reply{}, err
	}
	switch m.Method {
	case wire.Initialize, wire.Ping, wire.SetLogLevel, wire.Subscribe, wire.Unsubscribe:
		return wire.Reply{}, wire.Errorf(mcp.METHOD_NOT_FOUND, "revision %s has no method %s", mcp.LATEST_PROTOCOL_VERSION, m.Method)
	case wire.Listen, wire.Discover:
		if err := r.takeSlot(); err != nil {
			return wire.Reply{}, err
		}
		if m.Method == wire.Listen {
			return r.subscribe()
		}
		return r.runPendingCall(profile, r.discover)
	}
	if m.RequestState != nil {
		return r.resume(profile)
	}
	return r.relayPendingCall(profile, m.Params)
}

// checkModern holds a request to its _meta, and its headers to its body. The
// gateway decides from the body alone, but a proxy in front of it may not.
func (r *request) checkModern() (profile upstream.Profile, err error) {
	m, header := r.message, r.http.Header
	meta := m.Meta
	version, capabilities := meta.Get(mcp.MetaKeyProtocolVersion).Text(), meta.Get(mcp.MetaKeyClientCapabilities)
	level := meta.Get(mcp.MetaKeyLogLevel)
	switch {
	case version == "" || capabilities.Kind() != rawjson.Object:
		return profile, reject(http.StatusBadRequest, mcp.INVALID_PARAMS, "_meta needs %s and %s", mcp.MetaKeyProtocolVersion, mcp.MetaKeyClientCapabilities)
	case header.Get(mcp.HeaderProtocolVersion) != version:
		return profile, errHeader(mcp.HeaderMismatchError{Header: mcp.HeaderProtocolVersion, Reason: "it must be sent, with the version in _meta, and so must Mcp-Method and, for a named tool, prompt or resource, Mcp-Name"})
	case version != mcp.LATEST_PROTOCOL_VERSION:
		return profile, errVersion(version)
	case !level.Missing() && wire.Severity(level.Text()) < 0:
		return profile, rejection{http.StatusBadRequest, errLogLevel()}
	}
	for _, name := range []string{mcp.HeaderProtocolVersion, mcp.HeaderMethod, mcp.HeaderName} {
		if len(header[name]) > 1 {
			return profile, errHeader(mcp.HeaderMismatchError{Header: name, Reason: "it is given twice"})
		}
	}
	subject := func() (string, bool) { return m.Subject.Text(), true }
	if err := mcp.ValidateStandardHeadersFunc(header.Get, version, mcp.MCPMethod(m.Method), subject); err != nil {
		return profile, errHeader(err)
	}
	return upstream.Profile{Capabilities: clientCapabilities(capabilities, r.target.Rules), Info: meta.Get(mcp.MetaKeyClientInfo), LogLevel: level.Text()}, nil
}

func (r *request) checkParamHeaders(tool *upstream.Tool) error {
	lookup := func(name string) (string, bool) {
		values := r.http.Header.Values(name)
		return r.http.Header.Get(name), len(values) == 1
	}
	if err := mcp.ValidateParamHeadersWithBindings(lookup, tool.Headers, json.RawMessage(r.message.Params)); err != nil {
		return errHeader(err)
	}
	return nil
}

func errHeader(err error) error {
	return reject(http.StatusBadRequest, mcp.HEADER_MISMATCH, "%s", diag.Clip(err.Error(), 300))
}

func errVersion(requested string) error {
	requested = diag.Clip(requested, 64)
	err := wire.Errorf(mcp.UNSUPPORTED_PROTOCOL_VERSION, "protocol version %q is not supported in this form", requested)
	err.Data = rawjson.Encode(map[string]any{"supported": mcp.ValidProtocolVersions, "requested": requested})
	return rejection{http.StatusBadRequest, err}
}

func (r *request) discover(ctx context.Context, _ *pendingCall) (wire.Reply, error) {
	info, err := r.target.Info(ctx, wire.Discover)
	if err != nil {
		return wire.Reply{}, err
	}
	return wire.Reply{Result: info.Extra.With("supportedVersions", rawjson.Encode(mcp.ValidProtocolVersions)).
		With("capabilities", serverCapabilities(info.Capabilities, r.target.Rules)).
		WithMeta(mcp.MetaKeyServerInfo, info.Server)}, nil
}

var cacheable = []mcp.MCPMethod{
	mcp.MethodServerDiscover, mcp.MethodToolsList, mcp.MethodPromptsList,
	mcp.MethodResourcesList, mcp.MethodResourcesTemplatesList, mcp.MethodResourcesRead,
}

// modernReply adds what this era requires of a reply, and derives its status,
// which a stdio upstream does not give.
func modernReply(method string, reply wire.Reply) (int, wire.Reply) {
	switch reply.Code() {
	case mcp.METHOD_NOT_FOUND:
		return http.StatusNotFound, reply
	case mcp.HEADER_MISMATCH, mcp.MISSING_REQUIRED_CLIENT_CAPABILITY, mcp.UNSUPPORTED_PROTOCOL_VERSION:
		return http.StatusBadRequest, reply
	case mcp.RESOURCE_NOT_FOUND:
		reply.Error = reply.Error.With("code", rawjson.Encode(mcp.INVALID_PARAMS))
	case mcp.URL_ELICITATION_REQUIRED: // this era forbids the code; the data still has the URL
		reply.Error = reply.Error.With("code", rawjson.Encode(wire.CodeUpstreamFailed))
	}
	if reply.Result == nil {
		return http.StatusOK, reply
	}
	kind, changes := reply.Result.Get("resultType"), rawjson.Value(nil)
	if kind == nil {
		changes = complete
	}
	if kind.Text() != "input_required" && slices.Contains(cacheable, mcp.MCPMethod(method)) {
		changes = changes.With("cacheScope", rawjson.Quote("private")) // it depends on the grant
		if reply.Result.Get("ttlMs") == nil {
			changes = changes.With("ttlMs", rawjson.Value("0"))
		}
	}
	if changes != nil {
		reply.Result = reply.Result.WithAll(changes)
	}
	return http.StatusOK, reply
}

var complete = rawjson.Value(`{"resultType":"complete"}`)
