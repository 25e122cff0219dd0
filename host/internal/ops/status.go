package ops

import (
	"context"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/upstream"
)

// The actions that need a running gateway.
var (
	ShowStatus = define("status", (*operation).status)
	// MakeLink takes whether the link is for the read-only role.
	MakeLink = define("console", (*operation).makeLink)
)

// Status is how a gateway is doing.
type Status struct {
	Running            bool                      `json:"running"`
	Unready            string                    `json:"unready,omitzero"` // why it refuses calls, if it does
	Version            string                    `json:"version,omitzero"`
	PID                int                       `json:"pid,omitzero"`
	URL                string                    `json:"url,omitzero"`
	Address            string                    `json:"address,omitzero"`
	Started            time.Time                 `json:"started,omitzero"`
	CertificateExpires time.Time                 `json:"certificate_expires,omitzero"`
	Frozen             []*grant.Freeze           `json:"frozen,omitempty"`
	Faults             map[string]string         `json:"faults,omitempty"` // by the part that has one: see Parts
	Upstreams          map[string]UpstreamStatus `json:"upstreams"`
	ClosedGrants       map[string]string         `json:"closed_grants,omitempty"` // why, for those that a file of their own closes
	Problems           []string                  `json:"problems,omitempty"`      // of files that are not in force as they stand
	ReportMode         []string                  `json:"report_mode,omitzero"`    // the policies that only report
	AuditPruned        audit.Pruning             `json:"audit_pruned,omitzero"`   // before its age, since the start
	Reload             *Reload                   `json:"reload,omitzero"`         // the last one
}

// The parts of a gateway that can have a fault.
const (
	PartDisk     = "disk"
	PartStore    = "store"
	PartUnsaved  = "unsaved"
	PartAudit    = "audit"
	PartCounters = "counters"
)

// Parts lists them.
func Parts() []string { return []string{PartDisk, PartStore, PartUnsaved, PartAudit, PartCounters} }

// UpstreamStatus is how an upstream is doing.
type UpstreamStatus struct {
	upstream.Health
	Closed string `json:"closed,omitzero"` // why its calls are denied, if its rules do not load
}

// Reload is what came of a reload.
type Reload struct {
	Time  time.Time `json:"time"`
	Error string    `json:"error,omitzero"`
	// Partial says that all took effect but what Error names. Otherwise an Error means that nothing did.
	Partial      bool     `json:"partial,omitzero"`
	NeedsRestart []string `json:"needs_restart"` // keys that changed but are not in force
}

// Link signs a person in to the console, once.
type Link struct {
	URL     string    `json:"url"`
	Expires time.Time `json:"expires"`
	CAFile  string    `json:"ca_file,omitzero"` // what a browser must trust, if that is the local CA
}

func (o *operation) status(ctx context.Context, _ None) (Status, error) {
	return o.Gateway.Status(ctx), nil
}

func (o *operation) makeLink(_ context.Context, readOnly bool) (Link, error) {
	return o.Gateway.SignInLink(o.actor, readOnly)
}
