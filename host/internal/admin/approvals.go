package admin

import (
	"errors"
	"net/http"

	"github.com/toolgate-mcp/toolgate/host/internal/approval"
)

type approvalView struct {
	*approval.Request
	ArgumentsText string `json:"arguments_text,omitzero"`
}

func viewApproval(request *approval.Request) approvalView {
	return approvalView{request, request.Arguments.Readable()}
}

func (a *api) listApprovals(r *request) (any, error) {
	pending, err := a.Gate.Approvals.Pending(r.Context())
	var views []approvalView
	for _, request := range pending {
		views = append(views, viewApproval(request))
	}
	return views, err
}

func (a *api) countApprovals(r *request) (any, error) {
	pending, err := a.Gate.Approvals.Count(r.Context())
	return map[string]int{"pending": pending}, err
}

func (a *api) approve(r *request) (any, error) { return a.decide(r, true, "approval.approve") }

func (a *api) deny(r *request) (any, error) { return a.decide(r, false, "approval.deny") }

func (a *api) decide(r *request, approve bool, action string) (any, error) {
	var body struct {
		Note string `json:"note"`
	}
	if err := r.decode(&body); err != nil {
		return nil, err
	}
	decided, err := a.Gate.Approvals.Decide(r.Context(), r.PathValue("id"), approve, r.who.Who, body.Note)
	switch {
	case errors.Is(err, approval.ErrLongNote):
		return nil, failure{err, http.StatusBadRequest}
	case errors.Is(err, approval.ErrNotPending):
		return nil, failure{err, http.StatusConflict}
	case err != nil:
		return nil, err
	}
	return viewApproval(decided), a.record(r, action, decided.ID, decided.Summary(body.Note))
}
