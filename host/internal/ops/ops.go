// Package ops is what an operator does: each action checks, changes, records and takes
// effect in one place. The commands and the admin API are thin over it.
package ops

import (
	"context"
	"fmt"

	"github.com/toolgate-mcp/toolgate/host/internal/approval"
	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/gateway"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/handle"
)

// Service is the state that actions work on, in a gateway or, while none runs, in a command.
type Service struct {
	Current   func() *gateway.Snapshot // held for the caller
	Grants    *grant.Directory
	Approvals *approval.Desk
	Handles   *handle.Registry
	Record    func(context.Context, audit.Act) error
	Purge     func(grant string) (found bool, _ error) // stops its processes, and deletes its folders
	Gateway   Gateway                                  // nil in a command
}

// Gateway is what only a running gateway can do.
type Gateway interface {
	Status(ctx context.Context) Status
	SignInLink(who string, readOnly bool) (Link, error)
}

// Result is what an action did.
type Result[Value any] struct {
	Value Value `json:"value"`
	// Warnings are what the operator should know about an action that took effect.
	Warnings []string `json:"warnings,omitempty"`
}

// None is the input of an action that takes nothing.
type None struct{}

// operation is one run of an action.
type operation struct {
	*Service
	set      *gateway.Snapshot
	actor    string
	warnings []string
}

func (o *operation) warn(format string, args ...any) {
	o.warnings = append(o.warnings, fmt.Sprintf(format, args...))
}

// record cannot undo the action, so a failure is a warning. It goes on if the operator has hung up.
func (o *operation) record(ctx context.Context, action, subject, detail string) {
	act := audit.Act{Actor: o.actor, Action: action, Subject: subject, Detail: detail}
	if err := o.Record(context.WithoutCancel(ctx), act); err != nil {
		o.warn("%s took effect, but could not be recorded in the audit log: %v", action, err)
	}
}

// Action is one thing that an operator can ask for.
type Action[In, Out any] struct {
	name string
	run  func(*operation, context.Context, In) (Out, error)
}

// Run does the action in this process, in the name of actor.
func (a Action[In, Out]) Run(ctx context.Context, s *Service, actor string, in In) (Result[Out], error) {
	o := &operation{Service: s, set: s.Current(), actor: actor}
	defer o.set.Release()
	out, err := a.run(o, ctx, in)
	return Result[Out]{out, o.warnings}, err
}
