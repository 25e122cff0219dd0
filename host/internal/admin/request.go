package admin

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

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
