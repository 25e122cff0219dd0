package relay

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/toolgate-mcp/toolgate/host/internal/mcphttp"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// Gateway is where messages go.
type Gateway struct {
	Client *mcphttp.Client
	// Explain words a refusal, or the lack of a response, for the person who set the relay up.
	Explain func(error) error
}

// errSessionGone also means that the message was not acted on.
var errSessionGone = errors.New("the gateway does not know the session; check the path of --url")

// inbox passes a stream's messages to the client.
func (r *relay) inbox(ctx context.Context) mcphttp.InboxFunc {
	return func(m *wire.Message) { r.deliver(ctx, m) }
}

// post sends m once, and returns its reply.
func (r *relay) post(ctx context.Context, m *wire.Message, s mcphttp.Session) (wire.Reply, error) {
	reply, err := r.Client.Post(ctx, s, m, r.inbox(ctx))
	switch refusal, refused := errors.AsType[*mcphttp.Refusal](err); {
	case err == nil:
	case refused && refusal.SessionGone:
		err = errSessionGone
	case refused && refusal.Reply.Error != nil: // kept whole: modern clients act on its code and data
		reply, err = refusal.Reply, nil
	case refused && refusal.Code < http.StatusInternalServerError, errors.As(err, new(mcphttp.NotSent)):
		err = r.Explain(err)
	case refused, errors.As(err, new(mcphttp.NoResponse)):
		err = mayHaveRun(r.Explain(err))
	case errors.As(err, new(mcphttp.Unreadable)), errors.Is(err, mcphttp.ErrOtherReply):
		err = mayHaveRun(fmt.Errorf("no readable answer from %s: it is not a JSON-RPC reply; check --url", r.Client.URL))
	default:
		err = mayHaveRun(fmt.Errorf("no readable answer from %s: %w", r.Client.URL, err))
	}
	return reply, err
}

func mayHaveRun(err error) error {
	return fmt.Errorf("%w; the request may have run, so it was not sent again", err)
}
