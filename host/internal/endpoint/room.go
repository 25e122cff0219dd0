package endpoint

import (
	"net/http"

	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

func errNoRoom(reason error) error {
	return reject(http.StatusTooManyRequests, wire.CodePastBound, "there is no room for this request: %v", reason)
}

// dropBody frees what HTTP/2 has buffered of a body that will not be read, and keeps
// it from buffering more. HTTP/1.1 leaves that to the kernel.
func (r *request) dropBody() {
	if r.http.ProtoMajor == 2 {
		r.http.Body.Close()
	}
}

// fit returns the final message once the budget counts it, or else a failure in its place.
func (r *request) fit(m wire.Message) wire.Message {
	claim := &r.claim
	if r.resumed != nil {
		claim = r.resumed
	}
	if err := claim.Cover(r.http.Context(), int64(m.Size())); err != nil {
		m.Reply = wire.Failure(wire.Errorf(wire.CodePastBound, "the request ran, but its reply was dropped: %v", err))
	}
	return m
}

func (r *request) releaseRoom() {
	r.claim.Release()
	if r.resumed != nil {
		r.resumed.Release()
	}
}
