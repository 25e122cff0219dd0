package admin

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/gateway"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
)

// request is an admitted call of the API. It sees one version of the configuration.
type request struct {
	*http.Request
	reply http.ResponseWriter
	who   identity
	set   *gateway.Snapshot
}

// failure is an error that has a status other than 500.
type failure struct {
	error
	status int
}

func failf(status int, format string, args ...any) error {
	return failure{fmt.Errorf(format, args...), status}
}

func (a *API) answering(answer func(*request) (any, error)) admitted {
	return func(w http.ResponseWriter, r *http.Request, who identity) {
		set := a.Current()
		defer set.Release()
		body, err := answer(&request{Request: r, reply: w, who: who, set: set})
		if err != nil {
			a.fail(w, err)
			return
		}
		a.send(w, http.StatusOK, body)
	}
}

func (a *API) fail(w http.ResponseWriter, err error) {
	status := http.StatusInternalServerError
	if f, ok := errors.AsType[failure](err); ok {
		status = f.status
	} else if errors.Is(err, grant.ErrNoGrant) {
		status = http.StatusNotFound
	} else if errors.As(err, new(grant.Refusal)) {
		status = http.StatusBadRequest
	} else {
		a.Log.Warn("an admin request failed", "error", err)
	}
	a.send(w, status, map[string]string{"error": err.Error()})
}

func (a *API) send(w http.ResponseWriter, status int, body any) {
	// A writer that has no deadlines still has the listener's other bounds.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(a.fixed.Bounds.WriteTimeout))
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	if err := json.MarshalWrite(w, body, json.Deterministic(true), jsontext.AllowInvalidUTF8(true)); err != nil {
		a.Log.Debug("an admin answer was cut short", "error", err)
	}
}

const maxBodySize = 1 << 20

// taking refuses any query but the parameters named, once each: a misspelt
// filter would otherwise look like one that matched everything.
func taking(parameters []string, answer func(*request) (any, error)) func(*request) (any, error) {
	return func(r *request) (any, error) {
		query, err := url.ParseQuery(r.URL.RawQuery)
		if err != nil {
			return nil, failf(http.StatusBadRequest, "the query is malformed: %v", err)
		}
		for name, values := range query {
			switch {
			case len(parameters) == 0:
				return nil, failf(http.StatusBadRequest, "this route takes no query parameters")
			case !slices.Contains(parameters, name): // not quoted back: it may be a token
				return nil, failf(http.StatusBadRequest, "a query parameter is unknown; this route takes %s", strings.Join(parameters, ", "))
			case len(values) > 1:
				return nil, failf(http.StatusBadRequest, "the query parameter %s is given twice", name)
			}
		}
		return answer(r)
	}
}

// decode reads the body. An empty one leaves into as it is.
func (r *request) decode(into any) error {
	body, err := io.ReadAll(r.Body)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return failf(http.StatusRequestEntityTooLarge, "the body is larger than %d bytes", maxBodySize)
	}
	if err == nil && len(body) > 0 {
		err = json.Unmarshal(body, into, json.RejectUnknownMembers(true))
	}
	if err != nil {
		return failf(http.StatusBadRequest, "the body is not what this route takes: %s", inJSONTerms(err))
	}
	return nil
}

// inJSONTerms words a decoding error without Go's names for types.
func inJSONTerms(err error) string {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Sprintf("invalid JSON at byte %d: %v", syntax.ByteOffset, syntax.Err)
	}
	mismatch, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return err.Error()
	}
	member := fmt.Sprintf("%q", diag.Clip(strings.TrimPrefix(string(mismatch.JSONPointer), "/"), 200))
	switch {
	case errors.Is(err, json.ErrUnknownName):
		return "the member " + member + " is unknown"
	case mismatch.JSONPointer == "":
		return "it must be an object"
	case mismatch.GoType == reflect.TypeFor[time.Time]():
		return member + ` must be a time such as "2030-01-31T18:00:00Z"`
	case mismatch.Err != nil:
		return fmt.Sprintf("%s: %v", member, mismatch.Err)
	case mismatch.GoType == reflect.TypeFor[string]():
		return member + " must be a string"
	case mismatch.GoType == reflect.TypeFor[map[string]string]():
		return member + " must be an object of strings"
	}
	return member + " has the wrong type"
}
