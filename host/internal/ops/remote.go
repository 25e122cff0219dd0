package ops

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/ops/control"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

// request and response are what crosses the control socket.
type request struct {
	Action string         `json:"action"`
	Actor  string         `json:"actor"`
	Input  jsontext.Value `json:"input"`
}

type response struct {
	Result   jsontext.Value `json:"result,omitzero"`
	Error    string         `json:"error,omitzero"`
	Problems []diag.Problem `json:"problems,omitempty"` // the error, if it is those of a file
}

// served has each action by name.
var served = map[string]func(context.Context, *Service, request) (any, error){}

func define[In, Out any](name string, run func(*operation, context.Context, In) (Out, error)) Action[In, Out] {
	action := Action[In, Out]{name, run}
	served[name] = func(ctx context.Context, s *Service, r request) (any, error) {
		var in In
		// A newer command's flag must not be dropped, which could widen what it asks.
		if err := json.Unmarshal(r.Input, &in, json.RejectUnknownMembers(true)); err != nil {
			return nil, errOtherVersion
		}
		return action.Run(ctx, s, r.Actor, in)
	}
	return action
}

var errOtherVersion = errors.New("the running gateway is another version of toolgate, and does not know this request; restart it")

// Serve is the handler of the control socket.
func (s *Service) Serve(ctx context.Context, text []byte) []byte {
	var r request
	if json.Unmarshal(text, &r) != nil || served[r.Action] == nil {
		return rawjson.Encode(response{Error: errOtherVersion.Error()})
	}
	result, err := served[r.Action](ctx, s, r)
	if err != nil {
		problems, _ := errors.AsType[diag.Problems](err)
		return rawjson.Encode(response{Error: err.Error(), Problems: problems})
	}
	return rawjson.Encode(response{Result: jsontext.Value(rawjson.Encode(result))})
}

// Send has a running gateway do the action.
func (a Action[In, Out]) Send(conn *control.Conn, actor string, in In) (result Result[Out], _ error) {
	text, err := conn.Exchange(rawjson.Encode(request{a.name, actor, jsontext.Value(rawjson.Encode(in))}))
	if err != nil {
		return result, err
	}
	var r response
	switch err := json.Unmarshal(text, &r); {
	case err != nil:
		return result, fmt.Errorf("the gateway's answer cannot be read: %w", err)
	case len(r.Problems) > 0:
		return result, diag.Problems(r.Problems)
	case r.Error != "":
		return result, errors.New(r.Error)
	}
	return result, json.Unmarshal(r.Result, &result)
}
