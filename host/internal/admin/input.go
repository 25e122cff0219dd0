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
)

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
