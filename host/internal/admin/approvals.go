package admin

import (
	"errors"
	"net/http"

	"github.com/toolgate-mcp/toolgate/host/internal/approval"
)

const maxNoteSize = 2000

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

func (a *api) approve(r *request) (any, error) { return a.decide(r, true, "approval.approve") }

func (a *api) deny(r *request) (any, error) { return a.decide(r, false, "approval.deny") }

func (a *api) decide(r *request, approve bool, action string) (any, error) {
	var body struct {
		Note string `json:"note"`
	}
	if err := r.decode(&body); err != nil {
		return nil, err
	}
	if len(body.Note) > maxNoteSize {
		return nil, failf(http.StatusBadRequest, "the note is longer than %d bytes", maxNoteSize)
	}
	decided, err := a.Gate.Approvals.Decide(r.Context(), r.PathValue("id"), approve, r.who.Who, body.Note)
	if errors.Is(err, approval.ErrNotPending) {
		return nil, failure{err, http.StatusConflict}
	} else if err != nil {
		return nil, err
	}
	return viewApproval(decided), a.record(r, action, decided.ID, decided.Summary(body.Note))
}
