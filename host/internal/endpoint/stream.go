package endpoint

import (
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
	"github.com/toolgate-mcp/toolgate/host/internal/wire/budget"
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
// never blocks, so a slow client holds up no upstream. Every message to an agent leaves
// through send or finish, which take the credentials out.
type stream struct {
	http.ResponseWriter
	timeout     time.Duration
	takesEvents bool
	takesJSON   bool
	redactor    func() *rawjson.Redactor // nil until the grant is known

	mu       sync.Mutex
	queue    net.Buffers
	backlog  int           // of the queue
	unsent   int           // of the queue and of what is being written
	room     budget.Meter  // for unsent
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

// serve says whose the stream is. Call it before anything is sent.
func (s *stream) serve(room budget.Meter, redactor func() *rawjson.Redactor) {
	s.room, s.redactor = room, redactor
}

func (s *stream) redact(m *wire.Message) wire.Message {
	if s.redactor == nil {
		return *m
	}
	return m.Redacted(s.redactor())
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
	s.comment(": open\n\n")
	return s.broken
}

func (s *stream) beat() {
	s.comment(": alive\n\n")
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.finished && !s.failed {
		s.timer.Reset(heartbeatEvery)
	}
}

const eventPrefix, eventSuffix = "event: message\ndata: ", "\n\n"

// send queues a message ahead of the reply, and reports whether it could. The queue
// has a copy, since m's values may be parts of something far larger.
func (s *stream) send(m *wire.Message) bool {
	safe := s.redact(m)
	return s.push(len(eventPrefix)+safe.Size(), func() []byte { return safe.Frame(eventPrefix, eventSuffix) })
}

func (s *stream) comment(text string) { s.push(len(text), func() []byte { return []byte(text) }) }

// push makes a frame of about that size only if there is room for it.
func (s *stream) push(size int, frame func() []byte) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.takesEvents || s.finished || s.failed || s.backlog > maxBacklog || s.room.Resize(int64(s.unsent+size)) != nil {
		return false
	}
	s.queue, s.backlog, s.unsent, s.started = append(s.queue, frame()), s.backlog+size, s.unsent+size, true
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
		frames, size := s.queue, s.backlog
		s.queue, s.backlog = nil, 0
		s.mu.Unlock()
		err := s.writeEvents(&frames)
		s.mu.Lock()
		s.unsent -= size
		_ = s.room.Resize(int64(s.unsent)) // it shrinks
		if s.failed = err != nil; s.failed && s.broken != nil {
			close(s.broken)
		}
	}
	s.queue = nil
	s.room.Release()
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
	s.room.Release()
	if m != nil {
		safe := s.redact(m)
		m = &safe
	}
	// Errors are not reported: they mean that the client has gone.
	switch {
	case s.failed || m == nil && started:
	case m == nil:
		s.WriteHeader(status)
	case started || !s.takesJSON && status == http.StatusOK:
		_ = s.writeEvents(m.Parts(eventPrefix, eventSuffix))
	default:
		s.writeJSON(status, m.Parts("", "\n"))
	}
}

var jsonType = []string{"application/json"}

func (s *stream) writeJSON(status int, body wire.Parts) {
	header := s.Header()
	header["Content-Type"] = jsonType
	if body.Len() > measuredByServer {
		header["Content-Length"] = []string{strconv.Itoa(body.Len())}
	}
	switch status {
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		header.Set("Retry-After", "1")
	case http.StatusMethodNotAllowed:
		header.Set("Allow", "GET, POST, DELETE, OPTIONS")
	}
	s.WriteHeader(status)
	_, _ = body.WriteTo(s)
}

func (s *stream) writeEvents(frames io.WriterTo) error {
	if !s.headerSent {
		s.headerSent = true
		header := s.Header()
		header.Set("Content-Type", "text/event-stream")
		header.Set("Cache-Control", "no-store")
		header.Set("X-Accel-Buffering", "no")
	}
	if _, err := frames.WriteTo(s); err != nil {
		return err
	}
	control := http.NewResponseController(s.ResponseWriter)
	if err := control.Flush(); err != nil {
		return err
	}
	return control.SetWriteDeadline(time.Time{}) // or HTTP/2 would end a stream for being quiet
}

// Write gives each chunk a deadline: a large reply may take long, but not stall.
func (s *stream) Write(data []byte) (written int, err error) {
	control := http.NewResponseController(s.ResponseWriter)
	for written < len(data) && err == nil {
		if err = control.SetWriteDeadline(time.Now().Add(s.timeout)); err != nil {
			break
		}
		var n int
		n, err = s.ResponseWriter.Write(data[written:min(len(data), written+writeChunk)])
		if written += n; err == nil && n > budget.Small && s.room.Budget != nil {
			s.room.Budget.Delivered(s.room.Owner)
		}
	}
	return written, err
}
