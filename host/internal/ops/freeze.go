package ops

import (
	"context"
	"slices"

	"github.com/toolgate-mcp/toolgate/host/internal/grant"
)

// The actions that stop calls, and let them go on.
var (
	Freeze   = define("freeze", (*operation).freeze)
	Unfreeze = define("unfreeze", (*operation).unfreeze)
	// Verify freezes a store that may lack revocations, and lists the grants whose tokens it takes.
	Verify = define("verify", (*operation).verify)
)

func (o *operation) freeze(ctx context.Context, scope grant.Scope) (*grant.Freeze, error) {
	if err := o.checkScope(ctx, scope); err != nil {
		return nil, err
	}
	f, err := o.Grants.Freeze(ctx, scope, o.actor)
	if err != nil {
		return nil, err
	}
	o.record(ctx, "freeze", scope.String(), "")
	o.warnIfUnsaved()
	return f, nil
}

// checkScope keeps a slip of the finger from passing for a brake.
func (o *operation) checkScope(ctx context.Context, scope grant.Scope) error {
	if scope.Restored {
		return grant.Refuse("only the gateway sets the freeze of a restored store")
	}
	if scope.Upstream != "" {
		if _, err := o.upstream(scope.Upstream); err != nil {
			return err
		}
	}
	if err := grant.CheckLabels(scope.Labels); err != nil || scope.IsZero() {
		return err
	}
	if o.namesSubject(scope.Grant) {
		return nil
	}
	grants, err := o.Grants.Known(ctx)
	switch {
	case err != nil:
		return err
	case scope.Grant != "" && !slices.ContainsFunc(grants, func(g *grant.Grant) bool { return g.Name == scope.Grant }):
		return grant.NoGrant(scope.Grant)
	case !slices.ContainsFunc(grants, scope.Covers) && (scope.Grant != "" || len(o.set.Config.Identity) == 0):
		o.warn("no grant matches this freeze at the moment")
	}
	return nil
}

// Unfrozen is what an unfreeze lifted, and what it left.
type Unfrozen struct {
	Lifted    []*grant.Freeze `json:"lifted"`
	Remaining []*grant.Freeze `json:"remaining"`
}

func (o *operation) unfreeze(ctx context.Context, scope grant.Scope) (Unfrozen, error) {
	lifted, err := o.Grants.Unfreeze(ctx, scope)
	if err != nil {
		return Unfrozen{}, err
	}
	for _, f := range lifted {
		o.record(ctx, "unfreeze", f.String(), f.Reason)
	}
	if len(lifted) > 0 {
		o.warnIfUnsaved()
	}
	remaining := o.Grants.Freezes()
	if len(lifted) == 0 && len(remaining) > 0 && !scope.IsZero() {
		return Unfrozen{}, grant.Refuse("no freeze was set with just these flags; 'toolgate status' lists those in force, and 'toolgate unfreeze' alone lifts them")
	}
	return Unfrozen{lifted, remaining}, nil
}

func (o *operation) verify(ctx context.Context, _ None) (working []string, _ error) {
	if err := o.Grants.Verify(ctx); err != nil {
		return nil, err
	}
	grants, err := o.Grants.List(ctx)
	for _, g := range grants {
		if g.Status() == "active" {
			working = append(working, g.Name)
		}
	}
	return working, err
}
