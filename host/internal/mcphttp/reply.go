package mcphttp

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// Inbox takes what a server sends. The room of a reply or a refusal is left taken.
type Inbox interface {
	wire.Room
	// Bounds are those of one message.
	Bounds() (size int64, depth int)
	// Receive takes a notification or a request.
	Receive(m *wire.Message)
}

// InboxFunc is an Inbox for whatever a gateway can be set up to send.
type InboxFunc func(m *wire.Message)

// Resize allows everything.
func (InboxFunc) Resize(int64) error { return nil }

// Bounds are the highest that can be configured.
func (InboxFunc) Bounds() (size int64, depth int) { return config.MaxMessageSize, config.MaxJSONDepth }

// Receive calls f.
func (f InboxFunc) Receive(m *wire.Message) { f(m) }

// Unreadable is a reply that is not acceptable JSON-RPC.
type Unreadable struct{ error }

// ErrOtherReply is a message that is not the reply to the request.
var ErrOtherReply = errors.New("it answered another request than the one it was sent")

// Refusal is a response with a status that is not a success.
type Refusal struct {
	Code   int
	Status string
	Text   string     // the start of the body
	Reply  wire.Reply // the JSON-RPC error in the body, if any: modern servers send ordinary ones this way
	// SessionGone is the server's word that it did nothing, because it does not know the session.
	SessionGone bool
}

const maxRefusalText = 64 << 10

func (r *Refusal) Error() string {
	return fmt.Sprintf("it answered with HTTP %d %s", r.Code, http.StatusText(r.Code))
}

func newRefusal(resp *http.Response, s Session) *Refusal {
	return &Refusal{Code: resp.StatusCode, Status: resp.Status, SessionGone: s.ID != "" && resp.StatusCode == http.StatusNotFound}
}

func readRefusal(resp *http.Response, s Session, id rawjson.Value, in Inbox) *Refusal {
	r := newRefusal(resp, s)
	if r.Code == http.StatusUnauthorized { // which is about the credentials, whatever its body says
		return r
	}
	size, depth := in.Bounds()
	body, _ := wire.ReadBodyInto(in, resp.Body, resp.ContentLength, size) // the status alone will do
	r.Text = string(body[:min(len(body), maxRefusalText)])
	if reply, err := parseReply(body, depth, id); err == nil {
		r.Reply.Error = reply.Error
	}
	// Servers built on the TypeScript SDK's example say it with a 400.
	if s.ID != "" && r.Code == http.StatusBadRequest && r.Reply.Code() == -32000 {
		r.SessionGone = strings.Contains(strings.ToLower(r.Reply.Error.Get("message").Text()), "session")
	}
	return r
}

func readReply(resp *http.Response, id rawjson.Value, in Inbox) (wire.Reply, error) {
	size, depth := in.Bounds()
	body, err := wire.ReadBodyInto(in, resp.Body, resp.ContentLength, size)
	if err != nil {
		return wire.Reply{}, err
	}
	return parseReply(body, depth, id)
}

func parseReply(body []byte, depth int, id rawjson.Value) (wire.Reply, error) {
	m, err := wire.ReadUpstream(body, depth)
	if err != nil {
		return wire.Reply{}, Unreadable{err}
	}
	if !answers(m, id) {
		return wire.Reply{}, ErrOtherReply
	}
	return m.Reply, nil
}

// answers also takes an error without an id, which a server sends when it
// refuses a request before reading it.
func answers(m *wire.Message, id rawjson.Value) bool {
	same := bytes.Equal(m.ID, id) || id.Kind() == rawjson.String && m.ID.Kind() == rawjson.String && m.ID.Text() == id.Text()
	return m.Method == "" && (same || m.ID.Missing() && m.Error != nil)
}
