// Package oauth is a small authorization server whose tokens stand for an existing
// grant. It stores nothing until someone has shown a grant's token: what comes
// before is signed and carried by the client. docs/oauth.md describes it.
package oauth

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

const (
	resourceMetadataPath = "/.well-known/oauth-protected-resource"
	serverMetadataPath   = "/.well-known/oauth-authorization-server"
	registerPath         = "/oauth/register"
	authorizePath        = "/oauth/authorize"
	tokenPath            = "/oauth/token"

	maxBodySize = 32 << 10
)

// Options are the parts that a Server stands on.
type Options struct {
	Config   func() *config.Config // the configuration in force
	Store    *store.Store
	Grants   *grant.Directory
	Note     func(*audit.Act) error
	BadToken func(*http.Request, error) // told of a token that the consent page refuses
	Now      func() time.Time
	Log      *slog.Logger
}

// Server issues and checks tokens.
type Server struct {
	Options
	signer    signer
	documents *documents
	checked   *lru.Cache[string, checkedToken]  // by the access token's hash
	writes    *lru.Cache[string, *rate.Limiter] // by the grant's ID
}

// New makes a Server. All that share a store accept each other's tokens.
func New(ctx context.Context, options Options) (*Server, error) {
	key, err := options.Store.Secret(ctx, "oauth")
	if err != nil {
		return nil, err
	}
	return &Server{
		Options: options, signer: key, documents: newDocuments(options.Config().OAuth.PrivateNetworks, options.Now),
		checked: newCache[checkedToken](maxCheckedTokens), writes: newCache[*rate.Limiter](maxPacedGrants),
	}, nil
}

func newCache[V any](size int) *lru.Cache[string, V] {
	cache, _ := lru.New[string, V](size) // fails only for a size below 1
	return cache
}

// Handle answers a request if its path is one of the server's, and says whether it was.
func (s *Server) Handle(w http.ResponseWriter, r *http.Request) bool {
	handler := s.route(r.URL.Path)
	if handler == nil {
		return false
	}
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if !s.Config().Serves(r.Host) {
		http.Error(w, "this Host is not served; the operator lists hosts under names", http.StatusForbidden)
		return true
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxBodySize)
	handler(w, r)
	return true
}

func (s *Server) route(path string) http.HandlerFunc {
	switch path {
	case serverMetadataPath:
		return s.api(http.MethodGet, http.StatusOK, s.serverMetadata)
	case registerPath:
		return s.api(http.MethodPost, http.StatusCreated, s.register)
	case tokenPath:
		return s.api(http.MethodPost, http.StatusOK, s.exchange)
	case authorizePath:
		return s.authorize
	}
	if rest, ok := strings.CutPrefix(path, resourceMetadataPath); ok && (rest == "" || mcpPath.MatchString(rest)) {
		return s.api(http.MethodGet, http.StatusOK, s.resourceMetadata)
	}
	return nil
}

// refusal is an OAuth error. Its description never quotes the request.
type refusal struct {
	Code        string `json:"error"`
	Description string `json:"error_description"`
}

func (r refusal) Error() string { return r.Description }

// explain is what a client may know of an error, and the status for it.
func (s *Server) explain(err error) (refusal, int) {
	if errors.Is(err, errTooFast) {
		return errTooFast, http.StatusTooManyRequests
	}
	if r, ok := errors.AsType[refusal](err); ok {
		return r, http.StatusBadRequest
	}
	s.Log.Debug("an OAuth request failed", "error", err) // anyone can ask, so it must not fill the log
	return refusal{"temporarily_unavailable", "the gateway cannot reach its store or audit log; retry later"}, http.StatusServiceUnavailable
}

// api serves JSON to any origin, which is safe since no route goes by cookies.
func (s *Server) api(method string, success int, answer func(*http.Request) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Access-Control-Allow-Origin", "*")
		switch r.Method {
		case http.MethodOptions:
			w.Header().Set("Access-Control-Allow-Methods", method)
			w.Header().Set("Access-Control-Allow-Headers", "Authorization, *")
			w.Header().Set("Access-Control-Max-Age", "600")
			w.WriteHeader(http.StatusNoContent)
		case method:
			body, err := answer(r)
			status := success
			if err != nil {
				body, status = s.explain(err)
			}
			writeJSON(w, status, body)
		default:
			w.Header().Set("Allow", method+", OPTIONS")
			writeJSON(w, http.StatusMethodNotAllowed, refusal{"invalid_request", "use " + method})
		}
	}
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.MarshalWrite(w, body, json.Deterministic(true)) // fails only if the client has left
}
