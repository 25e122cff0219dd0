package wire

import (
	"errors"
	"fmt"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

// The gateway's own error codes lie outside the range that JSON-RPC reserves.
const (
	CodeUpstreamFailed  = -31000
	CodeUpstreamTimeout = -31001
	CodePastBound       = -31002
	CodeRefused         = -31003 // at the door: credentials, Host, Origin, route or session
	CodeCancelled       = -31004
	CodeUnavailable     = -31005
)

// Error is a JSON-RPC error object.
type Error struct {
	Code    int           `json:"code"`
	Message string        `json:"message"`
	Data    rawjson.Value `json:"data,omitzero"`
}

// Errorf makes an Error.
func Errorf(code int, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Message }

// Failure is the reply that reports err, with the code of the Error that it
// wraps, if any.
func Failure(err error) Reply {
	report := Error{Code: mcp.INTERNAL_ERROR, Message: err.Error()}
	if cause, ok := errors.AsType[*Error](err); ok {
		report.Code, report.Data = cause.Code, cause.Data
	}
	return Reply{Error: rawjson.Encode(report)}
}

// Err is the Error in r, or nil if r is a result.
func (r Reply) Err() error {
	if r.Error == nil {
		return nil
	}
	return &Error{Code: r.Code(), Message: r.Error.Get("message").Text(), Data: r.Error.Get("data")}
}
