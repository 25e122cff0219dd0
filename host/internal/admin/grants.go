package admin

import (
	"cmp"
	"net/http"
	"path/filepath"
	"slices"

	"github.com/toolgate-mcp/toolgate/host/internal/client/connect"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/gate"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/handle"
	"github.com/toolgate-mcp/toolgate/host/internal/ops"
	"github.com/toolgate-mcp/toolgate/policies"
)

type grantView struct {
	grant.View
	Quotas  []gate.Quota     `json:"quotas"`
	Handles []*handle.Handle `json:"handles"`
	Fault   string           `json:"fault,omitzero"`
}

func (a *API) viewGrant(r *request, g grant.View, handles []*handle.Handle) grantView {
	view := grantView{View: g, Handles: handles}
	if view.Status != "active" {
		return view
	}
	rules, err := r.set.For(r.Context(), g.Upstream, g.Policy)
	if err == nil {
		view.Quotas, err = a.Core.Gate.Quotas(r.Context(), &gate.Target{Upstream: g.Upstream, Rules: rules}, &grant.Grant{ID: g.ID})
	}
	if err = cmp.Or(a.Grants.Closed()[g.Name], err); err != nil {
		view.Fault = err.Error()
	}
	return view
}

func (a *API) handlesByGrantID(r *request) (map[string][]*handle.Handle, error) {
	handles, err := a.Handles.List(r.Context())
	owned := map[string][]*handle.Handle{}
	for _, h := range handles {
		h.Attributes = nil // they are the contents of calls, which the read-only role need not see
		owned[h.GrantID] = append(owned[h.GrantID], h)
	}
	return owned, err
}

func (a *API) listGrants(r *request) (any, error) {
	grants, _, err := run(a, r, ops.ListGrants, ops.None{})
	if err != nil {
		return nil, err
	}
	owned, err := a.handlesByGrantID(r)
	var views []grantView
	for _, g := range grants {
		views = append(views, a.viewGrant(r, g, owned[g.ID]))
	}
	return views, err
}

func listPolicies(r *request) (any, error) { return nameablePolicies(r.set.Config), nil }

// nameablePolicies keeps the API from making the gateway read any other file.
func nameablePolicies(cfg *config.Config) []string {
	sources := cfg.Policies("")
	for _, name := range policies.Names() {
		sources = append(sources, config.PresetPrefix+name)
	}
	slices.Sort(sources)
	return slices.Compact(sources)
}

// resolvePolicy also takes a path as the configuration would spell it.
func resolvePolicy(cfg *config.Config, named string) (string, error) {
	for _, source := range nameablePolicies(cfg) {
		if source == named || source == filepath.Join(cfg.Dir, named) {
			return source, nil
		}
	}
	return "", failf(http.StatusBadRequest, "the policy %q is neither a preset nor one that the configuration names; use 'toolgate grant create' for another file", diag.Clip(named, 200))
}

func (a *API) createGrant(r *request) (any, error) {
	var want ops.NewGrant
	err := r.decode(&want)
	if err == nil && want.Policy != "" {
		want.Policy, err = resolvePolicy(r.set.Config, want.Policy)
	}
	if err != nil {
		return nil, err
	}
	return changeGrant(a, r, ops.CreateGrant, want)
}

func (a *API) rotateGrant(r *request) (any, error) {
	var body struct {
		Reinstate bool `json:"reinstate"`
	}
	if err := r.decode(&body); err != nil {
		return nil, err
	}
	return changeGrant(a, r, ops.RotateGrant, ops.Rotation{Name: r.PathValue("name"), Reinstate: body.Reinstate})
}

func (a *API) revokeGrant(r *request) (any, error) {
	return changeGrant(a, r, ops.RevokeGrant, r.PathValue("name"))
}

// changeGrant reports what fails after the change beside the answer, since a new token is shown only once.
func changeGrant[In any](a *API, r *request, action ops.Action[In, grant.View], in In) (any, error) {
	g, warning, err := run(a, r, action, in)
	if err != nil {
		return nil, err
	}
	owned, err := a.handlesByGrantID(r)
	view := a.viewGrant(r, g, owned[g.ID])
	if err != nil {
		view.Fault = err.Error()
	}
	view.Fault = cmp.Or(warning, view.Fault)
	return view, nil
}

func (a *API) listClients(r *request) (any, error) {
	g, err := a.Grants.Find(r.Context(), r.PathValue("name"))
	if err != nil {
		return nil, err
	}
	u, err := connect.URL(r.set.Config, a.Address)
	if err != nil {
		return nil, err
	}
	target, err := connect.NewTarget(r.set.Config, u, g.Name, g.Upstream, connect.Files{Token: g.TokenFile})
	if err != nil {
		return nil, err
	}
	var recipes []connect.Recipe
	for _, client := range connect.Clients() {
		recipe, err := connect.For(client, target)
		if err != nil {
			return nil, err
		}
		recipes = append(recipes, recipe)
	}
	return recipes, nil
}

func (a *API) freeze(r *request) (any, error) {
	var scope grant.Scope
	if err := r.decode(&scope); err != nil {
		return nil, err
	}
	f, warning, err := run(a, r, ops.Freeze, scope)
	return struct {
		*grant.Freeze
		Fault string `json:"fault,omitzero"`
	}{f, warning}, err
}

func (a *API) unfreeze(r *request) (any, error) {
	var scope grant.Scope
	if err := r.decode(&scope); err != nil {
		return nil, err
	}
	unfrozen, warning, err := run(a, r, ops.Unfreeze, scope)
	return struct {
		ops.Unfrozen
		Fault string `json:"fault,omitzero"`
	}{unfrozen, warning}, err
}
