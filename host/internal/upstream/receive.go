package upstream

import (
	"context"
	"errors"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
	"github.com/toolgate-mcp/toolgate/host/internal/wire/budget"
)

// Receive routes a server's notification or request, and never blocks. It releases the message's room.
func (in *inbox) Receive(m *wire.Message) {
	c, on, room := in.conn, in.on, in.Take()
	if on != nil && on.client == nil {
		on = nil
	}
	if m.IsRequest() {
		c.receiveInputRequest(in.transport, m, on, room)
		return
	}
	defer room.Release()
	switch m.Method {
	case wire.Progress:
		if x := c.traffic.byID(m.Params.Get("progressToken").Text()); x != nil && x.client != nil && !x.progressToken.Missing() {
			x.client.Notify(m.Method, m.Params.With("progressToken", x.progressToken))
		}
	case wire.Cancelled:
		c.traffic.withdrawInputRequest(string(m.Params.Get("requestId")))
	case wire.Acknowledged:
		if x := c.traffic.byID(m.Params.Get("_meta").Get(mcp.MetaKeySubscriptionID).Text()); x != nil && x.acknowledged != nil {
			x.acknowledged(m.Params.Get("notifications"))
		}
	case wire.ToolsChanged, wire.PromptsChanged, wire.ResourcesChanged, wire.ResourceUpdated:
		if m.Method == wire.ToolsChanged {
			c.catalogue.invalidate()
		}
		c.broadcast(m.Method, m.Params.WithMeta(mcp.MetaKeySubscriptionID, nil))
	default:
		c.receiveRemark(m, on)
	}
}

// receiveRemark routes a log message, or another notification that names no call.
func (c *conn) receiveRemark(m *wire.Message, on *exchange) {
	attributable := true
	if on == nil {
		on, attributable = c.traffic.logReader()
	}
	if on != nil {
		on.client.Notify(m.Method, m.Params)
	} else if attributable && !c.shared {
		c.broadcast(m.Method, m.Params)
	}
}

func (c *conn) receiveInputRequest(t transport, m *wire.Message, on *exchange, room *budget.Hold) {
	if on == nil && m.Method != wire.Ping {
		on = c.traffic.answerer(m.Method)
	}
	refusal := c.checkShare(on, room)
	ctx, cancel := context.WithTimeout(c.ctx, c.server.Timeout)
	done := c.traffic.noteInputRequest(string(m.ID), on, cancel)
	if done == nil {
		cancel()
		room.Release()
		c.log.Warn("question dropped: too many are open", "method", diag.Clip(m.Method, 64))
		return
	}
	go func() {
		defer cancel()
		defer done()
		defer room.Release()
		answer := &wire.Message{ID: m.ID, Reply: c.answer(ctx, m, on, refusal)}
		if !errors.Is(ctx.Err(), context.Canceled) { // not withdrawn; one that timed out is answered too
			c.tell(t, answer)
		}
	}()
}

// checkShare keeps the input requests that one grant leaves open from filling a shared connection.
func (c *conn) checkShare(on *exchange, room *budget.Hold) error {
	if !c.shared || on == nil {
		return nil
	}
	if c.traffic.inputRequestsFor(on.grant) >= inputRequestShare {
		return wire.Errorf(wire.CodePastBound, "this grant has %d questions open, which is the bound on a shared upstream", inputRequestShare)
	}
	if err := room.MoveTo(on.grant); err != nil {
		return wire.Errorf(wire.CodePastBound, "the question was dropped: %v", err)
	}
	return nil
}

const inputRequestKey = "question"

func (c *conn) answer(ctx context.Context, m *wire.Message, on *exchange, refusal error) wire.Reply {
	if m.Method == wire.Ping {
		return wire.Reply{Result: rawjson.Empty}
	}
	if refusal != nil {
		return wire.Failure(refusal)
	}
	var client Client
	if on != nil {
		client = on.client
	} else if !c.shared {
		client = c.listeningAnswerer(m.Method)
	}
	if client == nil || !client.Answers(m.Method) {
		c.log.Info("a question was refused: no client can be asked", "method", diag.Clip(m.Method, 64), "isolation", c.server.Isolation)
		return wire.Failure(wire.Errorf(mcp.METHOD_NOT_FOUND,
			"toolgate has no client to put this to: the policy must open the method, and the client declare it and be the only grant that has used this process or session"))
	}
	requests := rawjson.Empty.With(inputRequestKey, rawjson.Empty.With("method", rawjson.Quote(m.Method)).With("params", withoutAnyCase(m.Params, "task")))
	for range maxRounds {
		answers, err := client.Ask(ctx, InputRequests{Requests: requests})
		if err != nil {
			return wire.Failure(err)
		}
		if answer := answers.Get(inputRequestKey); answer.Kind() == rawjson.Object {
			return wire.Reply{Result: answer}
		}
	}
	return wire.Failure(errors.New("the client did not answer"))
}
