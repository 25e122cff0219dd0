package admin

import (
	"errors"
	"net/http"

	"github.com/toolgate-mcp/toolgate/host/internal/approval"
	"github.com/toolgate-mcp/toolgate/host/internal/ops"
)

type approvalView struct {
	*approval.Request
	ArgumentsText string `json:"arguments_text,omitzero"`
}

func viewApproval(request *approval.Request) approvalView {
	return approvalView{request, request.Arguments.Readable()}
}

func (a *API) listApprovals(r *request) (any, error) {
	pending, _, err := run(a, r, ops.ListApprovals, ops.None{})
	var views []approvalView
	for _, request := range pending {
		views = append(views, viewApproval(request))
	}
	return views, err
}

func (a *API) countApprovals(r *request) (any, error) {
	pending, err := a.Approvals.Count(r.Context())
	return map[string]int{"pending": pending}, err
}

func (a *API) approve(r *request) (any, error) { return a.decide(r, true) }

func (a *API) deny(r *request) (any, error) { return a.decide(r, false) }

func (a *API) decide(r *request, approve bool) (any, error) {
	var body struct {
		Note string `json:"note"`
	}
	if err := r.decode(&body); err != nil {
		return nil, err
	}
	decided, _, err := run(a, r, ops.DecideApproval, ops.Decision{ID: r.PathValue("id"), Approve: approve, Note: body.Note})
	switch {
	case errors.Is(err, approval.ErrLongNote):
		return nil, failure{err, http.StatusBadRequest}
	case errors.Is(err, approval.ErrNotPending):
		return nil, failure{err, http.StatusConflict}
	case err != nil:
		return nil, err
	}
	return viewApproval(decided), nil
}
