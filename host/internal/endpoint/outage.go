package endpoint

import (
	"errors"
	"net/http"

	"github.com/toolgate-mcp/toolgate/host/internal/gate"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// maxUncheckedBody is as much as a stranger can already send in headers.
const maxUncheckedBody = 64 << 10

var errGrantsUnreadable = errors.New("the gateway cannot check tokens at the moment; retry later")

// answerOutage answers while no token can be checked. A tool call gets a denial
// that the model can read, where a 503 would end many clients' sessions.
func (r *request) answerOutage() (wire.Reply, error) {
	if r.http.Method == http.MethodPost {
		body, err := wire.ReadBody(r.http.Body, r.http.ContentLength, min(maxUncheckedBody, r.bounds().RequestSize))
		if err == nil {
			r.message, err = wire.ReadClient(body, r.bounds().JSONDepth)
		}
		if err == nil && r.message.IsRequest() && r.message.Method == wire.CallTool {
			r.modern = r.isModern()
			return gate.Unavailable("check tokens at the moment"), nil
		}
	}
	return wire.Reply{}, reject(http.StatusServiceUnavailable, wire.CodeUnavailable, "%v", errGrantsUnreadable)
}
