package endpoint

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/toolgate-mcp/toolgate/host/internal/gate"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/upstream"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// legacyClient is a legacy client as its upstream meets it: within one request,
// or, with no stream or rules of its own, on the session's GET stream.
type legacyClient struct {
	session *session
	out     *stream
	rules   *gate.Rules
}

func (c *legacyClient) policy() *gate.Rules {
	if c.rules != nil {
		return c.rules
	}
	return c.session.grantState.rules()
}

func (c *legacyClient) state() (logLevel string, standing *stream) {
	c.session.mu.Lock()
	defer c.session.mu.Unlock()
	return c.session.logLevel, c.session.stream
}

func (c *legacyClient) Profile() upstream.Profile {
	level, _ := c.state()
	profile := upstream.Profile{LogLevel: level}
	if r := c.policy(); r != nil {
		profile.Capabilities = clientCapabilities(c.session.capabilities, r)
	}
	return profile
}

func (c *legacyClient) LogLevel() string {
	level, _ := c.state()
	return level
}

// send prefers the request's own stream.
func (c *legacyClient) send(m *wire.Message) bool {
	_, standing := c.state()
	return c.out != nil && c.out.send(m) || standing != nil && standing.send(m)
}

func (c *legacyClient) Notify(method string, params rawjson.Value) {
	if r := c.policy(); r != nil && r.Opens(method) && wanted(method, params, c.LogLevel()) {
		c.send(&wire.Message{Method: method, Params: params})
	}
}

func (c *legacyClient) Answers(method string) bool {
	_, standing := c.state()
	r := c.policy()
	reachable := standing != nil || c.out != nil && c.out.takesEvents
	return reachable && r != nil && r.Opens(method) && declares(c.session.capabilities, method)
}

// Ask puts the input requests one after another, as requests of our own.
func (c *legacyClient) Ask(ctx context.Context, q upstream.InputRequests) (rawjson.Value, error) {
	r := c.policy()
	if r == nil {
		return nil, errors.New("the grant's policy does not load")
	}
	if err := checkInputRequests(q.Requests, c.session.capabilities, r); err != nil {
		return nil, err
	}
	answers := rawjson.Empty
	for key, inputRequest := range q.Requests.Members() {
		result, err := c.askOne(ctx, inputRequest.Get("method").Text(), inputRequest.Get("params"))
		if err != nil {
			return nil, err
		}
		answers = answers.With(key, result)
	}
	return answers, nil
}

func (c *legacyClient) askOne(ctx context.Context, method string, params rawjson.Value) (rawjson.Value, error) {
	s, id, answered := c.session, rawjson.Quote(rand.Text()), make(chan answer, 1)
	if params.Get("mode").Text() == "url" && params.Get("elicitationId") == nil {
		params = params.With("elicitationId", id) // this era requires one
	}
	s.mu.Lock()
	s.inputRequests[string(id)] = answered
	s.mu.Unlock()
	defer func() {
		s.takeAnswer(id, answer{})
		(<-answered).room.Release() // of an answer that came too late
	}()
	if !c.send(&wire.Message{ID: id, Method: method, Params: params}) {
		return nil, errors.New("the client has no open stream on which to be asked")
	}
	select {
	case reply := <-answered:
		context.AfterFunc(ctx, reply.room.Release) // by then it has gone to the upstream
		return reply.Result, reply.Err()
	case <-s.grantState.ctx.Done():
		return nil, context.Cause(s.grantState.ctx)
	case <-ctx.Done():
		c.send(&wire.Message{Method: wire.Cancelled, Params: rawjson.Empty.With("requestId", id)})
		return nil, context.Cause(ctx)
	}
}

// takeAnswer closes the input request with that id, if this session was asked it.
func (s *session) takeAnswer(id rawjson.Value, a answer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	answered := s.inputRequests[string(id)]
	if answered == nil {
		a.room.Release()
		return
	}
	answered <- a
	close(answered)
	delete(s.inputRequests, string(id))
}
