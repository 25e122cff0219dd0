package admin

import (
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/ops"
)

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
