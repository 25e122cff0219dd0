package upstream

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base32"
	"fmt"
	"slices"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
	"github.com/toolgate-mcp/toolgate/host/internal/wire/budget"
)

// request is what a caller wants of the server.
type request struct {
	method string
	params rawjson.Value
	grant  string        // empty for the gateway's own requests
	client Client        // nil for those too
	claim  *budget.Claim // likewise
	// acknowledged is told when a subscriptions/listen has been accepted.
	acknowledged func(filter rawjson.Value)
}

// exchange is one request on the wire.
type exchange struct {
	request
	// id is also the progress token. It is random, so that sandbox output on a
	// child's stdout cannot pass for a reply.
	id            string
	quotedID      [40]byte // spares the message an allocation
	message       wire.Message
	version       string
	progressToken rawjson.Value     // the client's
	headers       map[string]string // Mcp-Param-* for a modern HTTP server

	// Guarded by the traffic's lock.
	sequence uint64
	asking   int

	inbox inbox // over HTTP, where each exchange has its own reader
}

const idPrefix = "toolgate-"

func newExchange(r *request, version string) *exchange {
	var random [15]byte
	rand.Read(random[:])
	x := &exchange{request: *r, version: version}
	id := append(base32.StdEncoding.AppendEncode(append(x.quotedID[:0], `"`+idPrefix...), random[:]), '"')
	x.id, x.message = string(id[1:len(id)-1]), wire.Message{ID: slices.Clip(id), Method: r.method, Params: r.params}
	return x
}

// maxRounds bounds how often one request goes back to its client for input.
const maxRounds = 32

// do runs a request to its end, through every round of input that a modern
// server asks for.
func (c *conn) do(ctx context.Context, r *request) (wire.Reply, error) {
	if !c.modern {
		c.askForLogs(ctx, r)
		reply, err := c.exchange(ctx, r)
		return withoutResultType(reply), err
	}
	reply, err := c.exchange(ctx, r)
	for round := 0; err == nil; round++ {
		resultType, lookalike := reply.Result.Lookup("resultType")
		switch kind := resultType.Text(); {
		case lookalike != "":
			return wire.Reply{}, errUnreadable(fmt.Errorf("it has a member %q", lookalike))
		case resultType == nil || kind == "complete":
			return reply, nil
		case kind != "input_required" || r.client == nil:
			return wire.Reply{}, fmt.Errorf("it answered with a result of type %q, which the gateway did not offer to take", diag.Clip(kind, 40))
		case round == maxRounds:
			return wire.Reply{}, wire.Errorf(wire.CodePastBound, "it asked for input more than %d times", maxRounds)
		}
		reply, err = c.retryWithInput(ctx, r, reply.Result, round)
	}
	return wire.Reply{}, err
}

// withoutResultType keeps a legacy server from passing input requests to a modern
// client in a result, where the policy would not see them.
func withoutResultType(reply wire.Reply) wire.Reply {
	reply.Result = withoutAnyCase(reply.Result, "resultType")
	return reply
}

// withoutAnyCase removes a member under every spelling that a Go peer would match.
func withoutAnyCase(object rawjson.Value, member string) rawjson.Value {
	for key := range object.RawMembers() {
		if name := rawjson.Unquote(key); bytes.EqualFold(name, []byte(member)) {
			object = object.With(string(name), nil)
		}
	}
	return object
}

func (c *conn) retryWithInput(ctx context.Context, r *request, interim rawjson.Value, round int) (wire.Reply, error) {
	var answers rawjson.Value
	if requests := interim.Get("inputRequests"); requests.Kind() == rawjson.Object && len(requests) > len(rawjson.Empty) {
		var err error
		if answers, err = r.client.Ask(ctx, InputRequests{Requests: requests, Stateless: true, State: interim.Get("requestState")}); err != nil {
			return wire.Reply{}, fmt.Errorf("it needs input from the client: %w", err)
		}
	} else if !sleep(ctx, time.Duration(round)*50*time.Millisecond) {
		return wire.Reply{}, context.Cause(ctx)
	}
	retry := *r
	retry.params = r.params.With("inputResponses", answers).With("requestState", interim.Get("requestState"))
	reply, err := c.exchange(ctx, &retry)
	if NotSent(err) {
		err = wire.Failure(err).Err() // only its text and code: the first round did reach the server
	}
	return reply, err
}

// exchange sends a request under an id of our own, and waits for the reply.
func (c *conn) exchange(ctx context.Context, r *request) (wire.Reply, error) {
	x := newExchange(r, c.version)
	if err := c.mirrorArguments(ctx, x); err != nil {
		return wire.Reply{}, notSent{err}
	}
	x.message.Changes = c.outgoing(x)
	c.traffic.begin(x)
	reply, err := c.transport.roundTrip(ctx, x)
	c.traffic.end(x)
	abandoned := err != nil && !NotSent(err)
	if abandoned && ctx.Err() != nil && (!c.modern || c.server.URL == "") { // over modern HTTP, hanging up has said it
		go c.tell(c.transport, &wire.Message{Method: wire.Cancelled, Params: rawjson.Empty.With("requestId", x.message.ID)})
	}
	if reply.Code() == mcp.HEADER_MISMATCH {
		c.catalogue.invalidate()
	}
	return reply, err
}

// tell sends a message that nobody waits on.
func (c *conn) tell(t transport, m *wire.Message) {
	ctx, cancel := context.WithTimeout(c.ctx, c.server.StartTimeout)
	defer cancel()
	if err := t.send(ctx, m); err != nil {
		c.log.Debug("message not delivered", "method", m.Method, "error", err)
	}
}

// outgoing is the changes that give the request's params the _meta of the server's era.
// Tasks are not advertised, and would let a result bypass the gate, so they are not asked for.
func (c *conn) outgoing(x *exchange) (changes rawjson.Value) {
	var meta rawjson.Value
	for key, value := range x.params.RawMembers() {
		if name := rawjson.Unquote(key); string(name) == "_meta" {
			meta = value
		} else if bytes.EqualFold(name, []byte("task")) {
			changes = changes.With(string(name), null)
		}
	}
	if meta == nil && !c.modern {
		return changes
	}
	if x.progressToken = meta.Get("progressToken"); !x.progressToken.Missing() {
		meta = meta.With("progressToken", x.message.ID)
	}
	if c.modern {
		var profile Profile
		if x.client != nil {
			profile = x.client.Profile()
		}
		if profile.Info.Missing() {
			profile.Info = c.link.pool.identity
		}
		return changes.With("_meta", modernMeta(meta, c.version, profile))
	}
	meta = meta.Without(mcp.MetaKeyProtocolVersion, mcp.MetaKeyClientInfo, mcp.MetaKeyClientCapabilities, mcp.MetaKeyLogLevel)
	if len(meta) == len(rawjson.Empty) {
		meta = null
	}
	return changes.With("_meta", meta)
}

var null = rawjson.Value("null")

func modernMeta(meta rawjson.Value, version string, profile Profile) rawjson.Value {
	if profile.Capabilities.Missing() {
		profile.Capabilities = rawjson.Empty
	}
	level := null
	if profile.LogLevel != "" {
		level = rawjson.Quote(profile.LogLevel)
	}
	return meta.WithAll(slices.Concat(
		[]byte(`{"`+mcp.MetaKeyProtocolVersion+`":`), rawjson.Quote(version),
		[]byte(`,"`+mcp.MetaKeyClientInfo+`":`), profile.Info,
		[]byte(`,"`+mcp.MetaKeyClientCapabilities+`":`), profile.Capabilities,
		[]byte(`,"`+mcp.MetaKeyLogLevel+`":`), level, []byte("}")))
}

// askForLogs lowers a legacy server's one log level to what this client wants.
// It is never raised: each client's own level is applied on the way out.
func (c *conn) askForLogs(ctx context.Context, r *request) {
	if r.client == nil {
		return
	}
	level := r.client.LogLevel()
	if level == "" || c.info.Capabilities.Get("logging") == nil {
		return
	}
	c.mu.Lock()
	enough := c.severity >= 0 && c.severity <= wire.Severity(level)
	c.mu.Unlock()
	if enough {
		return
	}
	if _, err := c.exchange(ctx, &request{method: wire.SetLogLevel, grant: r.grant, params: rawjson.Empty.With("level", rawjson.Quote(level))}); err == nil {
		c.mu.Lock()
		c.severity = wire.Severity(level)
		c.mu.Unlock()
	}
}
