// Package endpoint is the side of the gateway that clients see: MCP over
// Streamable HTTP, in both protocol eras.
package endpoint

import (
	"errors"
	"log/slog"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/gateway"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
	"github.com/toolgate-mcp/toolgate/host/internal/wire/budget"
)

// Options are the parts that an Endpoint stands on.
type Options struct {
	*gateway.Gateway
	AwaitReload func() // returns once none is under way
	// Authenticate finds a bearer token's grant; a grant.ErrBadToken means 401.
	Authenticate func(req *http.Request, token string) (*grant.Grant, error)
	Challenge    func(req *http.Request) string // the WWW-Authenticate of a 401
	Key          []byte                         // signs session ids and request state
	Log          *slog.Logger
}

// Endpoint serves /mcp.
type Endpoint struct {
	Options
	budget       *budget.Budget
	grantStates  sync.Map // a grant's context to its *grantState
	pendingCalls sync.WaitGroup
}

// New makes an Endpoint.
func New(options Options) *Endpoint {
	e := &Endpoint{Options: options}
	e.budget = budget.New(func() int64 { return e.Config().Bounds.Buffered })
	return e
}

// Buffered is the bytes that count toward bounds.buffered now.
func (e *Endpoint) Buffered() int64 { return e.budget.Held() }

// Wait returns once the calls that outlive their HTTP request have ended.
func (e *Endpoint) Wait() { e.pendingCalls.Wait() }

// rejection is an error that has an HTTP status of its own.
type rejection struct {
	status int
	error
}

func (r rejection) Unwrap() error { return r.error }

func reject(status, code int, format string, args ...any) error {
	return rejection{status, wire.Errorf(code, format, args...)}
}

func (e *Endpoint) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	cfg := e.Config()
	r := &request{Endpoint: e, http: req, config: cfg, out: newStream(w, req, cfg.Bounds.WriteTimeout)}
	defer r.releaseCaller()
	defer r.freeSlot()
	defer r.releaseRoom()
	if req.Method != http.MethodPost {
		r.dropBody()
	}
	reply, err := r.serve()
	r.respond(reply, err)
}

// serve takes a request through the door, from the cheapest check to the dearest.
func (r *request) serve() (wire.Reply, error) {
	if err := r.checkOrigin(); err != nil {
		return wire.Reply{}, err
	}
	named, err := routedUpstream(r.http.URL.Path)
	if err != nil {
		return wire.Reply{}, err
	}
	if r.http.Method == http.MethodOptions {
		return r.preflight()
	}
	if err := r.authenticate(named); errors.Is(err, errGrantsUnreadable) {
		return r.answerOutage()
	} else if err != nil {
		return wire.Reply{}, err
	}
	if err := r.grantState.pace(r.bounds()); err != nil {
		return wire.Reply{}, err
	}
	switch r.http.Method {
	case http.MethodPost:
		return r.post()
	case http.MethodGet:
		return wire.Reply{}, r.openSessionStream()
	case http.MethodDelete:
		return wire.Reply{}, r.endSession()
	}
	return wire.Reply{}, errMethod("use POST")
}

func errMethod(hint string) error {
	return reject(http.StatusMethodNotAllowed, wire.CodeRefused, "this HTTP method is not served; %s", hint)
}

func (r *request) bounds() *config.Bounds { return &r.config.Bounds }

// checkOrigin stops DNS rebinding and other sites' pages.
func (r *request) checkOrigin() error {
	if !r.config.Serves(r.http.Host) {
		return reject(http.StatusForbidden, wire.CodeRefused, "this Host is not served; the operator lists hosts under names")
	}
	origins := r.http.Header["Origin"]
	if len(origins) == 0 {
		return nil
	}
	origin := strings.ToLower(origins[0])
	host := strings.ToLower(r.http.Host)
	// With a port in Host, the plain origin can only be this gateway behind a proxy.
	own := origin == "https://"+host || origin == "http://"+host && (r.http.TLS == nil || (&url.URL{Host: host}).Port() != "")
	if len(origins) > 1 || !own && !slices.Contains(r.config.Origins, origin) {
		return reject(http.StatusForbidden, wire.CodeRefused, "this Origin is not allowed; the operator lists browser origins under origins")
	}
	header := r.out.Header()
	header.Set("Access-Control-Allow-Origin", origins[0])
	header.Set("Access-Control-Expose-Headers", "Mcp-Session-Id, WWW-Authenticate, Retry-After")
	header.Set("Vary", "Origin")
	return nil
}

// routedUpstream is the upstream that a path names, or "" for plain /mcp.
func routedUpstream(path string) (string, error) {
	rest, ok := strings.CutPrefix(strings.TrimSuffix(path, "/"), "/mcp")
	name, named := strings.CutPrefix(rest, "/")
	if !ok || rest != "" && (!named || name == "" || strings.Contains(name, "/")) {
		return "", errNoRoute
	}
	return name, nil
}

var errNoRoute = errors.New("not found; the MCP endpoint is /mcp")

func (r *request) preflight() (wire.Reply, error) {
	header := r.out.Header()
	header.Set("Access-Control-Allow-Methods", "GET, POST, DELETE")
	header.Set("Access-Control-Allow-Headers", r.http.Header.Get("Access-Control-Request-Headers")) // Mcp-Param-* has no fixed list
	header.Set("Access-Control-Max-Age", "600")
	return wire.Reply{}, nil
}

// authenticate finds the grant.
func (r *request) authenticate(namedUpstream string) (err error) {
	scheme, token, _ := strings.Cut(r.http.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") || len(r.http.Header["Authorization"]) > 1 {
		r.out.Header().Set("WWW-Authenticate", r.Challenge(r.http))
		return reject(http.StatusUnauthorized, wire.CodeRefused, "send a grant's token as Authorization: Bearer TOKEN")
	}
	r.grant, err = r.Authenticate(r.http, strings.TrimSpace(token))
	if errors.Is(err, grant.ErrBadToken) {
		r.out.Header().Set("WWW-Authenticate", r.Challenge(r.http)+`, error="invalid_token"`)
		return reject(http.StatusUnauthorized, wire.CodeRefused, "%v", err)
	}
	if err != nil {
		return errGrantsUnreadable
	}
	return r.resolve(namedUpstream)
}

// resolve finds what the gateway holds for the request's grant.
func (r *request) resolve(namedUpstream string) (err error) {
	if r.caller, err = r.Resolve(r.http.Context(), r.grant); errors.Is(err, gateway.ErrChanging) {
		r.AwaitReload() // it has declared the grant, and its snapshot is next
		r.caller, err = r.Resolve(r.http.Context(), r.grant)
	}
	if errors.Is(err, gateway.ErrChanging) {
		return reject(http.StatusServiceUnavailable, wire.CodeUnavailable, "%v", err)
	} else if err == nil {
		r.target = r.caller.Target(namedUpstream)
	}
	if r.target == nil {
		return reject(http.StatusNotFound, wire.CodeRefused, "%v", gateway.ErrNoUpstream)
	}
	r.caller.Client = r.config.ClientAddress(r.http.RemoteAddr, r.http.Header["X-Forwarded-For"])
	r.grantState, r.target.Route.Claim = r.stateOf(r.grant), &r.claim
	r.claim.Body = budget.Meter{Budget: r.budget, Owner: r.grant.ID}
	r.out.serve(r.claim.Body, r.Pool.Redactor)
	return nil
}

// read parses the body, once.
func (r *request) read() (err error) {
	if kind := r.http.Header.Get("Content-Type"); kind != "application/json" {
		mediaType, parameters, err := mime.ParseMediaType(kind)
		if charset := parameters["charset"]; err != nil || mediaType != "application/json" || charset != "" && !strings.EqualFold(charset, "utf-8") {
			return reject(http.StatusUnsupportedMediaType, mcp.INVALID_REQUEST, "the Content-Type must be application/json, in UTF-8")
		}
	}
	if encoding := r.http.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return reject(http.StatusUnsupportedMediaType, mcp.INVALID_REQUEST, "the body must not be compressed")
	}
	if err := r.grantState.reading.enter(r.bounds()); err != nil {
		return err
	}
	defer r.grantState.reading.leave()
	body, err := wire.ReadBodyInto(&r.claim.Body, r.http.Body, r.http.ContentLength, r.bounds().RequestSize)
	if errors.Is(err, wire.ErrTooLarge) {
		return reject(http.StatusRequestEntityTooLarge, wire.CodePastBound, "the request is larger than bounds.request_size, %d bytes", r.bounds().RequestSize)
	} else if _, full := errors.AsType[budget.NoRoom](err); full {
		if r.http.ProtoMajor == 1 {
			r.out.Header().Set("Connection", "close") // or net/http would wait for more of the body before it answers
		}
		return errNoRoom(err)
	} else if err != nil {
		return reject(http.StatusRequestTimeout, wire.CodePastBound, "the body broke off, or took longer than bounds.read_timeout, %s", r.bounds().ReadTimeout)
	}
	r.http.Body.Close() // or net/http would look for more of it
	if r.large = len(body) > budget.Small; r.large {
		r.grantState.working.Lock()
		defer r.grantState.working.Unlock()
	}
	if r.message, err = wire.ReadClient(body, r.bounds().JSONDepth); err != nil {
		return rejection{http.StatusBadRequest, err}
	}
	return nil
}
