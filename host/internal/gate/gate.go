// Package gate is the one place that judges a call. Evaluate decides and writes nothing.
// Admit commits what the decision wants, Refuse records a denial, and Finish takes the reply.
package gate

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/approval"
	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/handle"
	"github.com/toolgate-mcp/toolgate/host/internal/limit"
	"github.com/toolgate-mcp/toolgate/host/internal/plugin"
	"github.com/toolgate-mcp/toolgate/host/internal/policy"
	"github.com/toolgate-mcp/toolgate/host/internal/policy/pin"
	"github.com/toolgate-mcp/toolgate/host/internal/policy/schema"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

// Gate is the state that calls are judged against.
type Gate struct {
	Counters limit.Counters
	// PolicyRoot is left out of a policy's path where that names a counter, so
	// that replicas in different folders agree. Empty for a lone gateway.
	PolicyRoot string
	Handles    *handle.Registry
	Approvals  *approval.Desk
	Frozen     func(*grant.Grant) *grant.Freeze
	Audit      Recorder
	Log        *slog.Logger
	Now        func() time.Time

	complained atomic.Int64 // when a fault was last logged, in Unix time
}

// Recorder keeps decisions, and what came of them.
type Recorder interface {
	Decide(*audit.Decision) error
	Conclude(*audit.Outcome) error
}

// Rules is a policy whose plugins are ready to run.
type Rules struct {
	*policy.Policy
	Source  string // the absolute path, or "builtin:NAME"
	Modules map[*policy.PluginUse]*plugin.Plugin
	Fault   error // set on the stand-in for rules that do not load, which denies every call
}

// KeepsState reports whether a process holds what its agent would lose with it.
func (r *Rules) KeepsState() bool { return r.NeedsOwnProcess }

// Target is what a grant's calls to one upstream are judged by.
type Target struct {
	Upstream       string
	Rules          *Rules
	Pins           *pin.Pins     // nil if the upstream has none
	Timeout        time.Duration // the upstream's
	Capture        bool          // record the arguments' values, less what the policy redacts
	ApprovalExpiry time.Duration
	MaxPending     int
}

// Call is one request of an agent.
type Call struct {
	Grant     *grant.Grant
	Session   string // empty where the client has none
	Client    string // the remote address
	Method    string // empty for tools/call
	Tool      string // or, with a Method, the resource's URI or the prompt's name
	Arguments rawjson.Value
	// Resumes marks the retry with which a client answers a running call's input
	// requests. That call has been charged and approved, so the retry is not.
	Resumes bool
	Waited  *Denial         // the pending approval that it has waited on, if any
	Done    <-chan struct{} // closed once nobody waits for the answer
}

// Server tells the gate what only the upstream knows. Either method may start it.
type Server interface {
	// Tool is a tool's definition and input schema, or nothing if the upstream does not list it.
	Tool(ctx context.Context, name string) (rawjson.Value, *schema.Schema, error)
	// Process names the process that will get the call; empty if there is none of ours.
	Process(ctx context.Context) (string, error)
}

// complain logs a fault, but not for each of the calls that meet it.
func (g *Gate) complain(message string, args ...any) {
	if now := time.Now().Unix(); g.complained.Swap(now) != now {
		g.Log.Error(message, args...)
	}
}
