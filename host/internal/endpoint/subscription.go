package endpoint

import (
	"context"
	"errors"
	"net/http"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/upstream"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// subscription is a modern client's subscriptions/listen stream.
type subscription struct {
	grantState *grantState
	id         rawjson.Value
	out        *stream

	mu      sync.Mutex
	methods map[string]bool // nil until the acknowledgment, which must come first
}

func (r *request) subscribe() (wire.Reply, error) {
	filter := r.message.Params.Get("notifications")
	if filter.Kind() != rawjson.Object {
		return wire.Reply{}, reject(http.StatusBadRequest, mcp.INVALID_PARAMS, "params.notifications must be an object")
	}
	s := &subscription{grantState: r.grantState, id: r.message.ID, out: r.out}
	listener, err := r.target.Route.Listen(s)
	if err != nil {
		return wire.Reply{}, err
	}
	defer listener.Close()
	granted, methods, err := r.grantFilter(filter, listener)
	if err != nil {
		return wire.Reply{}, err
	}
	defer r.grantState.enlist(s)()
	s.mu.Lock()
	broken := r.out.open()
	s.methods = methods
	s.send(wire.Acknowledged, rawjson.Empty.With("notifications", granted))
	s.mu.Unlock()
	r.hold(broken, nil)
	return wire.Reply{Result: rawjson.Empty.WithMeta(mcp.MetaKeySubscriptionID, s.id)}, nil
}

// grantFilter is the part of a filter that the upstream offers and the policy opens.
func (r *request) grantFilter(filter rawjson.Value, listener *upstream.Listener) (granted rawjson.Value, methods map[string]bool, err error) {
	info, err := r.target.Info(r.http.Context(), wire.Listen)
	if err != nil {
		return nil, nil, err
	}
	offered := serverCapabilities(info.Capabilities, r.target.Rules)
	granted, methods = rawjson.Empty, map[string]bool{}
	for _, change := range wire.ListChanges {
		if filter.Get(change.Filter).True() && offered.Get(change.Capability).Get("listChanged").True() {
			granted, methods[change.Method] = granted.With(change.Filter, rawjson.Yes), true
		}
	}
	if uris := filter.Get("resourceSubscriptions"); uris.Kind() == rawjson.List && offered.Get("resources").Get("subscribe").True() {
		tried := 0
		granted = granted.With("resourceSubscriptions", uris.Filter(func(uri rawjson.Value) bool {
			tried++
			return tried <= upstream.MaxSubscriptions && uri.Text() != "" && listener.Subscribe(r.http.Context(), uri.Text()) == nil
		}))
		methods[wire.ResourceUpdated] = true
	}
	return granted, methods, nil
}

func (t *grantState) enlist(s *subscription) (remove func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.subscriptions[s] = struct{}{}
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.subscriptions, s)
	}
}

func (s *subscription) send(method string, params rawjson.Value) {
	s.out.send(&wire.Message{Method: method, Params: params.WithMeta(mcp.MetaKeySubscriptionID, s.id)})
}

func (s *subscription) Notify(method string, params rawjson.Value) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.methods[method] && s.grantState.opens(method) {
		s.send(method, params)
	}
}

func (*subscription) Profile() upstream.Profile { return upstream.Profile{} }

func (*subscription) LogLevel() string { return "" }

func (*subscription) Answers(string) bool { return false }

func (*subscription) Ask(context.Context, upstream.InputRequests) (rawjson.Value, error) {
	return nil, errors.New("a subscription carries no questions")
}
