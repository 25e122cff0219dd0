package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/mcphttp"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// probeTimeout is how long silence after server/discover may last before the
// server is also offered the legacy handshake.
const probeTimeout = 2 * time.Second

// offer is the client capabilities that invite the input requests which are open.
func (r *Route) offer() rawjson.Value {
	details := map[string]rawjson.Value{
		"elicitation": rawjson.Value(`{"form":{},"url":{}}`),
		"sampling":    rawjson.Empty,
		"roots":       rawjson.Value(`{"listChanged":true}`),
	}
	for method, capability := range wire.InputRequestCapabilities {
		if r.Opener == nil || !r.Opener.Opens(method) {
			delete(details, capability)
		}
	}
	return rawjson.Encode(details)
}

// start brings up the server and shakes hands. The context that it returns ends
// when the transport fails or the connection stops.
func (c *conn) start() (context.Context, error) {
	pool, s := c.link.pool, c.server
	pool.mu.Lock()
	revision := cmp.Or(s.Protocol, s.found)
	pool.mu.Unlock()
	ended, err := c.tryStart(revision)
	if errors.Is(err, errProbeFatal) {
		ended, err = c.tryStart(mcp.LATEST_LEGACY_PROTOCOL_VERSION)
	} else if errors.Is(err, errBothAnswered) {
		ended, err = c.tryStart(mcp.LATEST_PROTOCOL_VERSION)
	}
	pool.mu.Lock()
	defer pool.mu.Unlock()
	s.found = ""
	if err != nil {
		return nil, fmt.Errorf("it did not start: %w", err)
	}
	s.fault, s.found = nil, c.version
	return ended, nil
}

// errProbeFatal marks a child that died or hung on the probe, as some legacy
// servers do on any method that they do not know.
var errProbeFatal = errors.New("no answer to server/discover")

// errBothAnswered marks a server of both eras that was slow to start. It has seen
// both handshakes, and would hold us to the later one.
var errBothAnswered = errors.New("it answered both handshakes")

// tryStart probes for the era if it is given no revision.
func (c *conn) tryStart(revision string) (context.Context, error) {
	probe := revision == ""
	ended, fail := context.WithCancelCause(c.ctx)
	var err error
	if c.transport, err = c.openTransport(ended, fail); err != nil {
		fail(err)
		return nil, err
	}
	ctx, cancel := c.withStartTimeout(ended)
	defer cancel()
	var hello greeting
	switch {
	case probe:
		hello = c.findEra(ctx)
	case mcp.IsModernProtocol(revision):
		hello = c.discover(ctx)
	default:
		hello = c.initialize(ctx)
	}
	if hello.err == nil {
		hello.err = c.adopt(ctx, hello)
	}
	if hello.err == nil {
		return ended, nil
	}
	if probe && ctx.Err() != nil && c.ctx.Err() == nil && c.server.URL == "" {
		hello.err = errProbeFatal
	}
	fail(hello.err)
	c.transport.close()
	return nil, hello.err
}

// maxStartTimeouts is how many times start_timeout a server may take while it fills its caches.
const maxStartTimeouts = 10

// withStartTimeout grants more time to a server that is still downloading, since each grant starts with empty caches.
func (c *conn) withStartTimeout(ended context.Context) (context.Context, context.CancelFunc) {
	timeout, child := c.server.StartTimeout, c.process
	late := wire.Errorf(wire.CodeUpstreamTimeout, "no handshake within its start_timeout of %s", timeout)
	if child == nil {
		return context.WithTimeoutCause(ended, timeout, late)
	}
	ctx, cancel := context.WithCancelCause(ended)
	go func() {
		defer cancel(late)
		for range maxStartTimeouts {
			if !sleep(ctx, timeout) || !child.WroteWithin(timeout) {
				return
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

func (c *conn) openTransport(ended context.Context, fail context.CancelCauseFunc) (transport, error) {
	switch s := c.server; {
	case s.URL != "":
		return newRemote(ended, c)
	case s.Builtin != "":
		return startBuiltin(ended, fail, c)
	default:
		return startChild(ended, fail, c)
	}
}

// greeting is the outcome of one attempt at a handshake.
type greeting struct {
	version string
	result  rawjson.Value
	err     error
}

// findEra probes with server/discover and falls back on initialize. A silent
// server may just be slow to start, so a late answer to the probe still counts.
func (c *conn) findEra(ctx context.Context) greeting {
	probeCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	probed := make(chan greeting, 1)
	go func() { probed <- c.discover(probeCtx) }()
	select {
	case hello := <-probed:
		if hello.err == nil || ctx.Err() != nil {
			return hello
		}
		return c.initialize(ctx)
	case <-time.After(probeTimeout):
	}
	legacy := c.initialize(ctx)
	if legacy.err == nil {
		cancel()
	}
	switch hello := <-probed; {
	case hello.err != nil:
		return legacy
	case legacy.err != nil:
		return hello
	}
	return greeting{err: errBothAnswered}
}

func (c *conn) discover(ctx context.Context) greeting {
	version := mcp.LATEST_PROTOCOL_VERSION
	params := rawjson.Empty.With("_meta", modernMeta(nil, version, Profile{Info: c.link.pool.identity}))
	result, err := c.greet(ctx, wire.Discover, params, version)
	if err != nil {
		return greeting{err: err}
	}
	for supported := range result.Get("supportedVersions").Elements() {
		if supported.Text() == version {
			return greeting{version: version, result: result}
		}
	}
	return greeting{err: fmt.Errorf("it does not speak revision %s", version)}
}

func (c *conn) initialize(ctx context.Context) greeting {
	version := cmp.Or(c.server.Protocol, mcp.LATEST_LEGACY_PROTOCOL_VERSION)
	params := rawjson.Encode(map[string]any{"protocolVersion": version, "capabilities": c.offer, "clientInfo": c.link.pool.identity})
	result, err := c.greet(ctx, wire.Initialize, params, "")
	if err != nil {
		return greeting{err: err}
	}
	version = result.Get("protocolVersion").Text()
	if !mcp.IsValidProtocolVersion(version) || mcp.IsModernProtocol(version) {
		return greeting{err: fmt.Errorf("it answered initialize with revision %q, which the gateway does not speak", diag.Clip(version, 40))}
	}
	return greeting{version: version, result: result}
}

func (c *conn) greet(ctx context.Context, method string, params rawjson.Value, version string) (rawjson.Value, error) {
	x := newExchange(&request{method: method, params: params}, version)
	reply, err := c.transport.roundTrip(ctx, x)
	if err != nil {
		return nil, err
	}
	if err := reply.Err(); err != nil {
		return nil, fmt.Errorf("it refused %s: %s", method, diag.Clip(err.Error(), 300))
	}
	return reply.Result, nil
}

// adopt finishes a handshake and keeps what it taught.
func (c *conn) adopt(ctx context.Context, hello greeting) error {
	c.version, c.modern = hello.version, mcp.IsModernProtocol(hello.version)
	c.info = Info{Server: hello.result.Get("serverInfo"), Capabilities: hello.result.Get("capabilities")}
	c.info.Extra = hello.result.Without("protocolVersion", "supportedVersions", "capabilities", "serverInfo", "resultType", "ttlMs", "cacheScope")
	if c.modern {
		c.info.Server = hello.result.Get("_meta").Get(mcp.MetaKeyServerInfo)
		c.info.Extra = c.info.Extra.WithMeta(mcp.MetaKeyServerInfo, nil)
	}
	if c.info.Server.Kind() != rawjson.Object {
		c.info.Server = c.link.pool.identity
	}
	if r, ok := c.transport.(*remote); ok {
		r.session.Store(&mcphttp.Session{ID: r.session.Load().ID, Version: hello.version})
	}
	if c.modern {
		return nil
	}
	return c.transport.send(ctx, &wire.Message{Method: wire.Initialized})
}
