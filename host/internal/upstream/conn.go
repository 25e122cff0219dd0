package upstream

import (
	"context"
	"crypto/rand"
	"log/slog"
	"sync"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/process"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// transport carries messages to one running server. Whatever it reads that is
// not a reply goes to inbox.Receive.
type transport interface {
	// roundTrip sends a request and waits for its reply.
	roundTrip(ctx context.Context, x *exchange) (wire.Reply, error)
	// send sends a notification or a response.
	send(ctx context.Context, m *wire.Message) error
	// close returns once nothing of the server is left.
	close()
}

// conn is one process, or one session with an HTTP server.
type conn struct {
	id         string
	link       *link
	server     *server
	log        *slog.Logger
	shared     bool
	owner      process.Owner // of its folder
	offer      rawjson.Value // the client capabilities of a legacy handshake
	born       time.Time
	errTimeout error
	ctx        context.Context // ends when the connection stops
	stop       context.CancelCauseFunc
	gone       chan struct{} // closed when nothing of it is left

	// Set before started is closed.
	started   chan struct{}
	startErr  error
	transport transport
	modern    bool
	version   string
	info      Info

	// Guarded by the pool's lock.
	users      int
	lastUsed   time.Time
	retired    error
	process    *process.Process // nil unless it is a command that has been started
	keepsState bool             // a policy says that its process is a grant's sandbox
	replaced   bool             // another connection has taken over its place among the processes

	catalogue catalogue
	traffic   traffic

	mu       sync.Mutex
	severity int                      // the least that a legacy server was asked to log; -1 if it was not
	watches  map[string]func()        // how to end each resource subscription
	turns    map[string]chan struct{} // by URI; closed when the change of subscription under way ends
}

func newConn(l *link, r *Route) *conn {
	c := &conn{
		id:         l.pool.Processes.Prefix + rand.Text(),
		link:       l,
		server:     l.server,
		log:        l.pool.log.With("upstream", l.server.Name),
		shared:     l.key.grant == "",
		offer:      r.offer(),
		born:       time.Now(),
		errTimeout: wire.Errorf(wire.CodeUpstreamTimeout, "timed out after %s; the request may still have run", l.server.Timeout),
		started:    make(chan struct{}),
		gone:       make(chan struct{}),
		severity:   -1,
		turns:      map[string]chan struct{}{},
		watches:    map[string]func(){},
	}
	if !c.shared {
		c.log, c.owner = c.log.With("grant", r.Name), process.Owner{Name: r.Name, ID: r.Grant}
	}
	c.ctx, c.stop = context.WithCancelCause(context.Background())
	return c
}

func (c *conn) bounds() *config.Bounds { return c.link.pool.bounds.Load() }

// run is the life of a connection.
func (c *conn) run() {
	ended, err := c.start()
	if c.startErr = err; err != nil {
		c.lost(err)
		close(c.started)
		return
	}
	defer c.transport.close()
	c.watchChanges() // before the first call, which may cause a change
	close(c.started)
	c.log.Info("upstream started", "protocol", c.version)
	idle := time.NewTimer(c.server.IdleTimeout)
	defer idle.Stop()
	for {
		select {
		case <-idle.C:
			idle.Reset(c.retireIfIdle())
		case <-ended.Done():
			c.lost(context.Cause(ended))
			c.link.pool.Processes.Ended(c.id)
			c.log.Info("upstream stopping", "reason", context.Cause(ended))
			return
		}
	}
}

// sleep waits, and reports false if ctx ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
