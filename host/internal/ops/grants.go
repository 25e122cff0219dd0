package ops

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
)

// The actions on grants. Those that take a string take the grant's name.
var (
	ListGrants  = define("grant.list", (*operation).listGrants)
	CreateGrant = define("grant.create", (*operation).createGrant)
	RotateGrant = define("grant.rotate", (*operation).rotateGrant)
	RevokeGrant = define("grant.revoke", (*operation).revokeGrant)
	PurgeGrant  = define("grant.purge", (*operation).purgeGrant)
)

// NewGrant is a grant to create.
type NewGrant struct {
	Name     string            `json:"name"`
	Upstream string            `json:"upstream"`
	Policy   string            `json:"policy"` // an absolute path, "builtin:NAME", or empty for the upstream's
	Labels   map[string]string `json:"labels"`
	Expires  time.Time         `json:"expires"`
}

// Rotation asks for a new token.
type Rotation struct {
	Name      string `json:"name"`
	Reinstate bool   `json:"reinstate"` // a revoked grant may work again
}

func (o *operation) listGrants(ctx context.Context, _ None) (views []grant.View, _ error) {
	grants, err := o.Grants.List(ctx)
	for _, g := range grants {
		views = append(views, g.View(""))
	}
	return views, err
}

func (o *operation) createGrant(ctx context.Context, want NewGrant) (grant.View, error) {
	u, err := o.upstream(want.Upstream)
	if err != nil {
		return grant.View{}, err
	}
	if want.Policy != "" {
		if err := o.set.Vet(ctx, want.Policy, u); err != nil {
			return grant.View{}, grant.Refuse("%w", err)
		}
	}
	g, token, err := o.Grants.Create(ctx, grant.Grant{Name: want.Name, Upstream: u.Name, Policy: want.Policy, Labels: want.Labels, Expires: want.Expires})
	if err != nil {
		return grant.View{}, err
	}
	if g.Policy == "" && u.Policy == "" {
		o.warn("neither the grant nor upstream %q has a policy, so every call will be denied", u.Name)
	}
	o.record(ctx, "grant.create", g.Name, g.Summary())
	return g.View(token), nil
}

func (o *operation) upstream(name string) (*config.Upstream, error) {
	cfg := o.set.Config
	if u := cfg.Upstreams[name]; u != nil {
		return u, nil
	}
	if len(cfg.Upstreams) == 0 {
		return nil, grant.Refuse("%s has no upstream", cfg.Path)
	}
	return nil, grant.Refuse("%s has no upstream %q; did you mean %q?", cfg.Path, diag.Clip(name, 64), diag.Nearest(name, slices.Sorted(maps.Keys(cfg.Upstreams))))
}

func (o *operation) rotateGrant(ctx context.Context, r Rotation) (grant.View, error) {
	g, token, err := o.Grants.Rotate(ctx, r.Name, r.Reinstate)
	if err != nil {
		return grant.View{}, err
	}
	detail := g.Summary()
	if r.Reinstate {
		detail += ", reinstated"
	}
	o.record(ctx, "grant.rotate", g.Name, detail)
	return g.View(token), nil
}

func (o *operation) revokeGrant(ctx context.Context, name string) (grant.View, error) {
	g, err := o.Grants.Revoke(ctx, name)
	if err != nil {
		return grant.View{}, err
	}
	o.record(ctx, "grant.revoke", g.Name, g.Summary())
	o.warnIfUnsaved()
	return g.View(""), nil
}

func (o *operation) warnIfUnsaved() {
	if err := o.Grants.Unsaved(); err != nil {
		o.warn("this holds on this gateway now, and will be stored as soon as that is possible (%v). If the gateway stops before then, it comes up frozen", err)
	}
}

// Purged says whether a grant had folders, which are now deleted.
type Purged struct {
	Grant   string `json:"grant"`
	Deleted bool   `json:"deleted"`
}

// purgeGrant also takes the name of a grant that is gone, whose folders have outlived it.
func (o *operation) purgeGrant(ctx context.Context, name string) (Purged, error) {
	found, err := o.Purge(name)
	if found {
		o.record(ctx, "grant.purge", name, "")
	} else if err == nil && !o.namesSubject(name) {
		_, err = o.Grants.Find(ctx, name)
	}
	return Purged{name, found}, err
}

// namesSubject reports whether a name may be that of an identity provider's subject.
func (o *operation) namesSubject(name string) bool {
	provider, _, found := strings.Cut(name, ":")
	return found && o.set.Config.Identity[provider] != nil
}
