package endpoint

import (
	"bytes"
	"context"
	"crypto/rand"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/upstream"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
	"github.com/toolgate-mcp/toolgate/host/internal/wire/budget"
)

// session is a legacy client's state. Its id is sealed and holds all that the
// handshake taught, so it survives a restart, and the rest can be forgotten.
// Clients that send no id share one session with an empty name.
type session struct {
	grantState   *grantState
	name         string // safe to log
	capabilities rawjson.Value
	lastUsed     time.Time // guarded by the grantState's lock

	mu            sync.Mutex
	ended         bool
	logLevel      string
	calls         []*call // at most bounds.in_flight
	inputRequests map[string]chan answer
	listener      *upstream.Listener
	stream        *stream       // the open GET, if any
	replaced      chan struct{} // closed to end that GET
}

// answer is a client's reply to an input request, with its room.
type answer struct {
	wire.Reply
	room *budget.Hold
}

// call is a legacy request that can be cancelled.
type call struct {
	id     rawjson.Value // the client's, which it may use twice
	cancel context.CancelCauseFunc
}

// maxSealedCapabilities keeps a session id within what proxies take in a header.
const maxSealedCapabilities = 512

func (r *request) newSessionID(capabilities rawjson.Value) string {
	if len(capabilities) > maxSealedCapabilities {
		all := capabilities
		capabilities = rawjson.Empty
		for _, name := range wire.InputRequestCapabilities {
			if !all.Get(name).Missing() {
				capabilities = capabilities.With(name, rawjson.Empty)
			}
		}
	}
	return r.seal(sealedSession, rawjson.Empty.With("n", rawjson.Quote(rand.Text()[:16])).With("c", capabilities))
}

// joinSession finds the session with that id, or rebuilds it from the id.
func (r *request) joinSession(id string) (*session, error) {
	t := r.grantState
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.sessions[id]
	if s == nil {
		sealed := r.unseal(sealedSession, id)
		if id != "" && sealed == nil {
			return nil, errNoSession()
		}
		if len(t.sessions) >= r.bounds().Sessions && !t.forgetOneSession() {
			return nil, reject(http.StatusTooManyRequests, wire.CodePastBound, "this grant has reached bounds.sessions, %d sessions in use at once", r.bounds().Sessions)
		}
		s = &session{grantState: t, name: sealed.Get("n").Text(), capabilities: sealed.Get("c"), inputRequests: map[string]chan answer{}}
		t.sessions[id] = s
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return nil, errNoSession()
	}
	s.lastUsed, r.target.Route.Session = time.Now(), s.name
	return s, nil
}

func errNoSession() error {
	return reject(http.StatusNotFound, wire.CodeRefused, "there is no such session; send initialize again")
}

// forgetOneSession drops the least recently used session that is not in use.
func (t *grantState) forgetOneSession() bool {
	var oldest *session
	var oldestID string
	for id, s := range t.sessions {
		if (oldest == nil || s.lastUsed.Before(oldest.lastUsed)) && s.idle() {
			oldest, oldestID = s, id
		}
	}
	if oldest != nil {
		oldest.close()
		delete(t.sessions, oldestID)
	}
	return oldest != nil
}

func (s *session) idle() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.calls) == 0 && s.stream == nil
}

func (s *session) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = true
	s.setStream(nil)
	if s.listener != nil {
		s.listener.Close()
		s.listener = nil
	}
}

// endSession serves DELETE.
func (r *request) endSession() error {
	s, err := r.namedSession()
	if err != nil {
		return err
	}
	s.close()
	r.Pool.EndSession(s.name)
	return nil
}

// namedSession is for GET and DELETE, which mean nothing without a session.
func (r *request) namedSession() (*session, error) {
	id := r.http.Header.Get(mcp.HeaderSessionID)
	if id == "" {
		return nil, errMethod("GET and DELETE need the Mcp-Session-Id from initialize, and the HTTP+SSE transport is not served")
	}
	return r.joinSession(id)
}

// openSessionStream serves GET. A newer stream replaces an older one, whose
// client has most likely gone without a word.
func (r *request) openSessionStream() error {
	s, err := r.namedSession()
	if err != nil {
		return err
	}
	if err := r.takeSlot(); err != nil {
		return err
	}
	if _, err := s.listen(&r.target.Route); err != nil {
		return err
	}
	s.mu.Lock()
	broken := r.out.open()
	replaced := s.setStream(r.out)
	s.mu.Unlock()
	r.hold(broken, replaced)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stream == r.out {
		s.setStream(nil)
	}
	return nil
}

func (s *session) setStream(out *stream) <-chan struct{} {
	if s.stream != nil {
		close(s.replaced)
	}
	s.stream, s.replaced = out, make(chan struct{})
	return s.replaced
}

// listen attaches the session to its upstream, once.
func (s *session) listen(route *upstream.Route) (_ *upstream.Listener, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return nil, errNoSession()
	}
	if s.listener == nil {
		s.listener, err = route.Listen(&legacyClient{session: s})
	}
	return s.listener, err
}

// track makes a request cancellable by its id, until untrack.
func (s *session) track(id rawjson.Value) (context.Context, *call) {
	ctx, cancel := context.WithCancelCause(s.grantState.ctx)
	c := &call{id, cancel}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = append(s.calls, c)
	return ctx, c
}

func (s *session) untrack(c *call) {
	c.cancel(nil)
	s.mu.Lock()
	defer s.mu.Unlock()
	at := slices.Index(s.calls, c)
	s.calls = slices.Delete(s.calls, at, at+1)
}

// cancel does nothing if the id names two calls: it might stop the wrong one.
func (s *session) cancel(id rawjson.Value) {
	s.mu.Lock()
	defer s.mu.Unlock()
	named := slices.DeleteFunc(slices.Clone(s.calls), func(c *call) bool { return !bytes.Equal(c.id, id) })
	if len(named) == 1 {
		named[0].cancel(errCancelled)
	}
}

var errCancelled = wire.Errorf(wire.CodeCancelled, "the client cancelled the request")
