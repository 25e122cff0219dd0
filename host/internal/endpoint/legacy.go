package endpoint

import (
	"context"
	"net/http"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/toolgate-mcp/toolgate/host/internal/gate"
	"github.com/toolgate-mcp/toolgate/host/internal/gateway"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// serveLegacy serves a message of revisions 2024-11-05 to 2025-11-25.
func (r *request) serveLegacy() (wire.Reply, error) {
	m, id := r.message, r.http.Header.Get(mcp.HeaderSessionID)
	if m.Method == wire.Initialize {
		id = r.newSessionID(m.Params.Get("capabilities"))
	} else if version := r.http.Header.Get(mcp.HeaderProtocolVersion); version != "" && !mcp.IsValidProtocolVersion(version) {
		return wire.Reply{}, errVersion(version)
	}
	s, err := r.joinSession(id)
	if err != nil {
		return wire.Reply{}, err
	}
	if !m.IsRequest() {
		return wire.Reply{}, r.takeLegacy(s)
	}
	if err := r.takeSlot(); err != nil {
		return wire.Reply{}, err
	}
	ctx, tracked := s.track(m.ID) // in this era, a dropped connection does not cancel
	defer s.untrack(tracked)
	if m.Method == wire.Initialize {
		r.out.Header().Set(mcp.HeaderSessionID, id)
	}
	r.out.keepAlive()
	return r.answerLegacy(ctx, s, tracked.cancel)
}

func (r *request) answerLegacy(ctx context.Context, s *session, cancel context.CancelCauseFunc) (wire.Reply, error) {
	done := wire.Reply{Result: rawjson.Empty}
	switch m := r.message; m.Method {
	case wire.Initialize:
		return r.initialize(ctx)
	case wire.Ping:
		return done, nil
	case wire.SetLogLevel:
		return done, s.setLogLevel(m.Params.Get("level").Text())
	case wire.Subscribe, wire.Unsubscribe:
		return done, r.target.NoteNoRoom(ctx, m.Method, r.changeSubscription(ctx, s))
	case wire.Discover, wire.Listen:
		return wire.Reply{}, wire.Errorf(mcp.METHOD_NOT_FOUND, "%s needs the _meta and headers of revision %s", m.Method, mcp.LATEST_PROTOCOL_VERSION)
	}
	if r.message.RequestState != nil {
		return wire.Reply{}, errState()
	}
	reply, err := r.relay(ctx, gateway.Request{Params: r.message.Params, Client: &legacyClient{session: s, out: r.out, rules: r.target.Rules}, Cancel: cancel})
	if structured := reply.Result.Get("structuredContent"); structured != nil && structured.Kind() != rawjson.Object {
		reply.Result = reply.Result.With("structuredContent", nil) // this era's clients refuse the whole result
	}
	return reply, err
}

// initialize answers from what the gateway's own handshake with the upstream taught.
func (r *request) initialize(ctx context.Context) (wire.Reply, error) {
	info, err := r.target.Info(ctx, wire.Initialize)
	if err != nil {
		return wire.Reply{}, err
	}
	version := mcp.NegotiateLegacyVersion(r.message.Params.Get("protocolVersion").Text())
	return wire.Reply{Result: info.Extra.With("protocolVersion", rawjson.Quote(version)).
		With("capabilities", serverCapabilities(info.Capabilities, r.target.Rules)).
		With("serverInfo", info.Server)}, nil
}

func (s *session) setLogLevel(level string) error {
	if wire.Severity(level) < 0 {
		return errLogLevel()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.logLevel = level
	return nil
}

func errLogLevel() error {
	return wire.Errorf(mcp.INVALID_PARAMS, "the log level must be one of debug, info, notice, warning, error, critical, alert and emergency")
}

func (r *request) changeSubscription(ctx context.Context, s *session) error {
	method, uri := r.message.Method, r.message.Params.Get("uri").Text()
	if !r.target.Rules.Opens(method) {
		return gate.ErrClosed(method)
	}
	if uri == "" {
		return wire.Errorf(mcp.INVALID_PARAMS, "params.uri must be a resource's URI")
	}
	listener, err := s.listen(&r.target.Route)
	if err != nil {
		return err
	}
	if method == wire.Subscribe {
		return listener.Subscribe(ctx, uri)
	}
	listener.Unsubscribe(uri)
	return nil
}

// takeLegacy takes a notification, or the answer to an input request.
func (r *request) takeLegacy(s *session) error {
	switch m := r.message; {
	case m.Method == "":
		s.takeAnswer(m.ID, answer{m.Reply, r.claim.Body.Take()})
	case m.Method == wire.Cancelled:
		s.cancel(m.Params.Get("requestId"))
	case m.Method == wire.Initialized, m.Method == wire.Progress: // we shook hands ourselves, and asked for no progress
	case r.target.Rules.Opens(m.Method):
		if err := r.takeSlot(); err != nil {
			return err
		}
		if err := r.target.Route.Notify(r.http.Context(), m.Method, m.Params); err != nil {
			return rejection{http.StatusBadGateway, err}
		}
	}
	return nil
}
