package grant

import (
	"cmp"
	"time"
)

// View is a grant as the commands and the admin API show it.
type View struct {
	Name      string            `json:"name"`
	Token     string            `json:"token,omitzero"` // only from create and rotate
	ID        string            `json:"id,omitzero"`
	Status    string            `json:"status"`
	Upstream  string            `json:"upstream"`
	Policy    string            `json:"policy,omitzero"`
	Labels    map[string]string `json:"labels"`
	Declared  bool              `json:"declared"`
	TokenFile string            `json:"token_file,omitzero"`
	Created   time.Time         `json:"created,omitzero"`
	Expires   time.Time         `json:"expires,omitzero"`
}

// View shows g, with its token if that was just made.
func (g *Grant) View(token string) View {
	return View{
		Name: g.Name, Token: token, ID: g.ID, Status: g.Status(), Upstream: g.Upstream, Policy: g.Policy,
		Labels: g.Labels, Declared: g.Declared, TokenFile: g.TokenFile, Created: g.Created, Expires: g.Expires,
	}
}

// Summary is what the audit log says of a grant that was changed.
func (g *Grant) Summary() string {
	summary := "upstream " + cmp.Or(g.Upstream, "-")
	if g.Policy != "" {
		summary += ", policy " + g.Policy
	}
	return summary
}
