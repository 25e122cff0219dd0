package admin

import (
	"errors"
	"net/http"
	"path/filepath"
	"slices"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/auth"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/connect"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/gate"
	"github.com/toolgate-mcp/toolgate/host/internal/handle"
	"github.com/toolgate-mcp/toolgate/policies"
)

type grantView struct {
	auth.View
	Quotas  []gate.Quota     `json:"quotas"`
	Handles []*handle.Handle `json:"handles"`
	Fault   string           `json:"fault,omitzero"`
}

func (a *api) manager(r *request) auth.Manager {
	return auth.Manager{Store: a.Store, Config: r.set.Config}
}

func (a *api) viewGrant(r *request, g *auth.Grant, handles []*handle.Handle) grantView {
	view := grantView{View: a.manager(r).View(g, ""), Handles: handles}
	if view.Status != "active" {
		return view
	}
	rules, err := r.set.For(r.Context(), g.Upstream, g.Policy)
	if err == nil {
		view.Quotas, err = a.Gate.Quotas(r.Context(), g, rules)
	}
	if err != nil {
		view.Fault = err.Error()
	}
	return view
}

func (a *api) handlesByGrantID(r *request) (map[string][]*handle.Handle, error) {
	handles, err := a.Gate.Handles.List(r.Context())
	owned := map[string][]*handle.Handle{}
	for _, h := range handles {
		h.Attributes = nil // they are the contents of calls, which the read-only role need not see
		owned[h.GrantID] = append(owned[h.GrantID], h)
	}
	return owned, err
}

func (a *api) listGrants(r *request) (any, error) {
	grants, err := a.manager(r).List(r.Context())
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

func (a *api) findGrant(r *request, name string) (*auth.Grant, error) {
	grants, err := a.manager(r).List(r.Context())
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(grants, func(g *auth.Grant) bool { return g.Name == name }); i >= 0 {
		return grants[i], nil
	}
	return nil, failf(http.StatusNotFound, "there is no such grant") // not quoted back: it may be a token
}

func listPolicies(r *request) (any, error) { return nameablePolicies(r.set.Config), nil }

// nameablePolicies keeps the API from making the gateway read any other file.
func nameablePolicies(cfg *config.Config) (sources []string) {
	for _, name := range policies.Names() {
		sources = append(sources, config.PresetPrefix+name)
	}
	for _, u := range cfg.Upstreams {
		sources = append(sources, u.Policy)
	}
	for _, g := range cfg.Grants {
		sources = append(sources, g.Policy)
	}
	slices.Sort(sources)
	return slices.DeleteFunc(slices.Compact(sources), func(source string) bool { return source == "" })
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

func (a *api) createGrant(r *request) (any, error) {
	var want struct {
		Name     string            `json:"name"`
		Upstream string            `json:"upstream"`
		Policy   string            `json:"policy"`
		Labels   map[string]string `json:"labels"`
		Expires  time.Time         `json:"expires"`
	}
	err := r.decode(&want)
	if err == nil && want.Policy != "" {
		want.Policy, err = resolvePolicy(r.set.Config, want.Policy)
	}
	if err != nil {
		return nil, err
	}
	g, token, err := a.manager(r).Create(r.Context(), auth.Grant{Name: want.Name, Upstream: want.Upstream, Policy: want.Policy, Labels: want.Labels, Expires: want.Expires})
	if err != nil {
		return nil, err
	}
	return a.changed(r, "grant.create", g, token)
}

func (a *api) rotateGrant(r *request) (any, error) {
	if _, err := a.findGrant(r, r.PathValue("name")); err != nil {
		return nil, err
	}
	g, token, err := a.manager(r).Rotate(r.Context(), r.PathValue("name"))
	if err != nil {
		return nil, err
	}
	return a.changed(r, "grant.rotate", g, token)
}

func (a *api) revokeGrant(r *request) (any, error) {
	if _, err := a.findGrant(r, r.PathValue("name")); err != nil {
		return nil, err
	}
	g, err := a.manager(r).Revoke(r.Context(), r.PathValue("name"))
	if err != nil {
		return nil, err
	}
	return a.changed(r, "grant.revoke", g, "")
}

// changed records a change to a grant, and answers once it is in force. What fails
// from here on is a fault beside the answer, since a new token is shown only once.
func (a *api) changed(r *request, action string, g *auth.Grant, token string) (any, error) {
	unrecorded := a.record(r, action, g.Name, g.Summary())
	if unrecorded != nil && token == "" {
		return nil, unrecorded
	}
	time.Sleep(auth.Propagation)
	owned, err := a.handlesByGrantID(r)
	view := a.viewGrant(r, g, owned[g.ID])
	view.Token = token
	if err := errors.Join(unrecorded, err); err != nil {
		a.Log.Warn("an admin request failed in part", "error", err)
		view.Fault = err.Error()
	}
	return view, nil
}

func (a *api) listClients(r *request) (any, error) {
	g, err := a.findGrant(r, r.PathValue("name"))
	if err != nil {
		return nil, err
	}
	u, err := connect.URL(r.set.Config, a.Address)
	if err != nil {
		return nil, err
	}
	target, err := connect.NewTarget(r.set.Config, u, g.Name, g.Upstream, connect.Files{Token: a.manager(r).View(g, "").TokenFile})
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
