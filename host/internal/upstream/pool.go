// Package upstream is the gateway's side of the conversation with MCP servers.
// It hides their transport, their protocol era and their restarts: to a caller,
// every request is one call that may ask its client input requests on the way.
package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/mcphttp"
	"github.com/toolgate-mcp/toolgate/host/internal/process"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// Builtin is a stdio server that runs inside the gateway.
type Builtin func(ctx context.Context, in io.Reader, out io.Writer) error

// Pool holds every connection to every upstream.
type Pool struct {
	Processes Processes // set before the first use, if at all

	log      *slog.Logger
	builtins map[string]Builtin
	identity rawjson.Value // our clientInfo
	http     *mcphttp.Pool
	redactor atomic.Pointer[rawjson.Redactor]
	bounds   atomic.Pointer[config.Bounds]
	running  sync.WaitGroup // connections that have not finished stopping

	mu          sync.Mutex // guards these, and every link
	servers     map[string]*server
	links       map[linkKey]*link
	dataDir     string // holds the servers' folders
	protected   *process.Protected
	children    map[*conn]struct{} // the commands, until they have stopped
	processes   int                // the children, without those that another has replaced
	connections map[string]int     // by the grant that they serve, until they have stopped
	purging     map[string]int     // by the name of the grant
	closed      bool
}

// Processes is how the pool heeds what lives in its processes.
type Processes struct {
	Prefix string                    // starts every process's name
	Keeps  func(process string) bool // one that holds something is not stopped for being idle
	Ended  func(process string)
}

// server is one version of an upstream's configuration.
type server struct {
	*config.Upstream
	found    string // the revision that it last spoke, which spares the next process the probe
	fault    error  // why it last failed to start or stay up; nil once it has started again
	refusals refusals
}

// NewPool makes a pool with no upstreams. The version is the gateway's.
func NewPool(version string, builtins map[string]Builtin, log *slog.Logger) *Pool {
	return &Pool{
		Processes:   Processes{Keeps: func(string) bool { return false }, Ended: func(string) {}},
		log:         log,
		builtins:    builtins,
		identity:    rawjson.Encode(map[string]string{"name": "toolgate", "version": version}),
		http:        mcphttp.NewPool(),
		links:       map[linkKey]*link{},
		children:    map[*conn]struct{}{},
		connections: map[string]int{},
		purging:     map[string]int{},
	}
}

// Configure sets the upstreams. Connections to unchanged ones are kept; the
// others stop once their running calls have ended. loaded names the files that
// the gateway loads beyond those that cfg and others name. A server that can reach one
// of the gateway's files as they are now is stopped at once.
func (p *Pool) Configure(cfg *config.Config, loaded []string, others ...*config.Config) {
	upstreams, bounds, protected := cfg.Upstreams, cfg.Bounds, protectedBy(loaded, append(others, cfg)...)
	p.mu.Lock()
	defer p.mu.Unlock()
	servers := map[string]*server{}
	for name, upstream := range upstreams {
		if old := p.servers[name]; old != nil && sameConnection(*old.Upstream, *upstream) {
			servers[name] = old
		} else {
			servers[name] = &server{Upstream: upstream}
			p.redactor.Store(p.redactor.Load().With(credentialsOf(upstream)...))
			if old != nil {
				servers[name].refusals = old.refusals
			}
		}
	}
	p.servers, p.dataDir, p.protected = servers, cfg.DataDir, protected
	p.stopExposed()
	p.bounds.Store(&bounds)
	for key, l := range p.links {
		if l.server != servers[key.upstream] {
			l.server, l.failures = servers[key.upstream], 0
			l.rehouseListeners()
			l.retire(errors.New("its configuration changed"))
		}
	}
}

func sameConnection(a, b config.Upstream) bool {
	a.Policy, b.Policy, a.Pins, b.Pins = "", "", "", ""
	return reflect.DeepEqual(a, b)
}

// EndGrants stops the connections that serve only a grant which has ended.
func (p *Pool) EndGrants(ended func(grant string) bool) {
	p.retireWhere(errors.New("its grant ended"), func(key linkKey) bool { return key.grant != "" && ended(key.grant) })
}

// Purge stops the processes of the grants that have had this name, under their running
// calls, and deletes their folders. It reports whether there were any.
func (p *Pool) Purge(grantName string) (found bool, err error) {
	p.mu.Lock()
	var stopping []*conn
	for c := range p.children {
		if c.owner.ID != "" && c.owner.Name == grantName {
			c.interrupt(errors.New("its folder is being purged"))
			stopping = append(stopping, c)
		}
	}
	dataDir := p.dataDir
	p.purging[grantName]++
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.purging[grantName]--; p.purging[grantName] == 0 {
			delete(p.purging, grantName)
		}
	}()
	for _, c := range stopping {
		<-c.gone
	}
	return process.Purge(dataDir, grantName)
}

// EndSession stops the connection that serves only that session.
func (p *Pool) EndSession(session string) {
	p.retireWhere(errors.New("its session ended"), func(key linkKey) bool { return key.session == session })
}

func (p *Pool) retireWhere(cause error, match func(linkKey) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for key, l := range p.links {
		if match(key) {
			l.retire(cause)
		}
	}
}

// Close stops every connection and waits until its processes are gone. Calls
// must have ended or been cancelled.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.retireWhere(errStopping, func(linkKey) bool { return true })
	p.running.Wait()
	p.http.Close()
}

var errStopping = errors.New("the gateway is stopping")

// Health is the state of one upstream.
type Health struct {
	Connections int    `json:"connections"`
	Fault       string `json:"fault,omitzero"`
	// Confinement is Confined, ByUser, Unconfined or Unavailable, and empty unless it is a command.
	Confinement string    `json:"confinement,omitzero"`
	Lacks       []string  `json:"lacks,omitzero"`    // what this system cannot enforce
	Refusals    int       `json:"refusals,omitzero"` // for want of room, since the gateway started
	LastRefusal time.Time `json:"last_refusal,omitzero"`
}

// Health reports on each upstream by name.
func (p *Pool) Health() map[string]Health {
	p.mu.Lock()
	defer p.mu.Unlock()
	connections := map[string]int{}
	for key, l := range p.links {
		if l.conn != nil {
			connections[key.upstream]++
		}
	}
	health := map[string]Health{}
	for name, s := range p.servers {
		h := Health{Connections: connections[name], Refusals: s.refusals.count, LastRefusal: s.refusals.last}
		h.Confinement, h.Lacks, _ = confinement(s.Upstream)
		if s.fault != nil {
			h.Fault = s.fault.Error()
		}
		health[name] = h
	}
	return health
}

// notSent marks an error after which the upstream certainly has not seen the request.
type notSent struct{ error }

func (e notSent) Unwrap() error { return e.error }

// NotSent reports whether the request that failed with err certainly never
// reached the upstream.
func NotSent(err error) bool {
	_, ok := errors.AsType[notSent](err)
	return ok
}

// blame names the upstream in an error, and gives it a code if it has none.
func blame(upstream string, err error) error {
	if _, coded := errors.AsType[*wire.Error](err); coded {
		return fmt.Errorf("upstream %q: %w", upstream, err)
	}
	return fmt.Errorf("%w: %w", wire.Errorf(wire.CodeUpstreamFailed, "upstream %q failed", upstream), err)
}

// Identity is the gateway's name and version, as MCP gives them.
func (p *Pool) Identity() rawjson.Value { return p.identity }
