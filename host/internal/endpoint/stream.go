package endpoint

import (
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

const (
	firstHeartbeat   = 3 * time.Second // clients give up on a request without a first byte
	heartbeatEvery   = 15 * time.Second
	maxBacklog       = 4 << 20 // of notifications for a slow reader; more are dropped
	writeChunk       = 256 << 10
	measuredByServer = 1 << 10 // net/http states the length of a body this short, at less cost
)

// stream is the response to one HTTP request. It is plain JSON unless something
// must be said before the reply, and then it becomes server-sent events. Sending
// never blocks, so a slow client holds up no upstream.
type stream struct {
	http.ResponseWriter
	timeout     time.Duration
	takesEvents bool
	takesJSON   bool

	mu       sync.Mutex
	queue    [][]byte
	backlog  int
	flushing chan struct{} // set while a goroutine empties the queue; closed when it stops
	started  bool          // events have been queued, so the status is settled
	finished bool
	failed   bool
	broken   chan struct{} // made by open; closed when a write fails
	timer    *time.Timer

	headerSent bool // only the one writer of the moment touches this
}

func newStream(w http.ResponseWriter, req *http.Request, timeout time.Duration) *stream {
	accept := strings.ToLower(strings.Join(req.Header["Accept"], ","))
	s := &stream{ResponseWriter: w, timeout: timeout, takesEvents: strings.Contains(accept, "text/event-stream")}
	s.takesJSON = !s.takesEvents || strings.Contains(accept, "application/json") || strings.Contains(accept, "*/*")
	return s
}

// keepAlive starts heartbeats, in case the reply is slow.
func (s *stream) keepAlive() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.takesEvents {
		s.timer = time.AfterFunc(firstHeartbeat, s.beat)
	}
}

// open starts the events at once. The channel is closed when the client is found gone.
func (s *stream) open() <-chan struct{} {
	s.mu.Lock()
	s.takesEvents, s.broken = true, make(chan struct{})
	s.timer = time.AfterFunc(heartbeatEvery, s.beat)
	s.mu.Unlock()
	s.push([]byte(": open\n\n"))
	return s.broken
}

func (s *stream) beat() {
	s.push([]byte(": alive\n\n"))
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.finished && !s.failed {
		s.timer.Reset(heartbeatEvery)
	}
}

// send queues a message ahead of the reply, and reports whether it could.
func (s *stream) send(m *wire.Message) bool { return s.push(event(m)) }

func event(m *wire.Message) []byte { return m.Frame("event: message\ndata: ", "\n\n") }

func (s *stream) push(frame []byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.takesEvents || s.finished || s.failed || s.backlog > maxBacklog {
		return false
	}
	s.queue, s.backlog, s.started = append(s.queue, frame), s.backlog+len(frame), true
	if s.flushing == nil {
		s.flushing = make(chan struct{})
		go s.flush()
	}
	return true
}

func (s *stream) flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.queue) > 0 && !s.failed {
		frames := s.queue
		s.queue, s.backlog = nil, 0
		s.mu.Unlock()
		err := s.writeEvents(frames...)
		s.mu.Lock()
		if s.failed = err != nil; s.failed && s.broken != nil {
			close(s.broken)
		}
	}
	close(s.flushing)
	s.flushing = nil
}

// finish sends the last message, which may be nil, after those that are queued.
func (s *stream) finish(status int, m *wire.Message) {
	s.mu.Lock()
	s.finished = true
	if s.timer != nil {
		s.timer.Stop()
	}
	flushing, started := s.flushing, s.started
	s.mu.Unlock()
	if flushing != nil {
		<-flushing
	}
	// Errors are not reported: they mean that the client has gone.
	switch {
	case s.failed || m == nil && started:
	case m == nil:
		s.WriteHeader(status)
	case started || !s.takesJSON && status == http.StatusOK:
		_ = s.writeEvents(event(m))
	default:
		s.writeJSON(status, m.Frame("", "\n"))
	}
}

func (s *stream) writeJSON(status int, body []byte) {
	header := s.Header()
	header["Content-Type"] = []string{"application/json"}
	if len(body) > measuredByServer {
		header["Content-Length"] = []string{strconv.Itoa(len(body))}
	}
	switch status {
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		header.Set("Retry-After", "1")
	case http.StatusMethodNotAllowed:
		header.Set("Allow", "GET, POST, DELETE, OPTIONS")
	}
	s.WriteHeader(status)
	_ = s.write(body)
}

func (s *stream) writeEvents(frames ...[]byte) error {
	if !s.headerSent {
		s.headerSent = true
		header := s.Header()
		header.Set("Content-Type", "text/event-stream")
		header.Set("Cache-Control", "no-store")
		header.Set("X-Accel-Buffering", "no")
	}
	for _, frame := range frames {
		if err := s.write(frame); err != nil {
			return err
		}
	}
	control := http.NewResponseController(s.ResponseWriter)
	if err := control.Flush(); err != nil {
		return err
	}
	return control.SetWriteDeadline(time.Time{}) // or HTTP/2 would end a stream for being quiet
}

// write gives each chunk a deadline: a large reply may take long, but not stall.
func (s *stream) write(data []byte) error {
	control := http.NewResponseController(s.ResponseWriter)
	for len(data) > 0 {
		if err := control.SetWriteDeadline(time.Now().Add(s.timeout)); err != nil {
			return err
		}
		n, err := s.Write(data[:min(len(data), writeChunk)])
		if err != nil {
			return err
		}
		data = data[n:]
	}
	return nil
}
