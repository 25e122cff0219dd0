package admin

import (
	"errors"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate-mcp/toolgate/host/internal/approval"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

const (
	maxNoteSize = 2000
	// maxIndented keeps deep nesting from multiplying the size of large arguments.
	maxIndented = 64 << 10
)

type approvalView struct {
	*approval.Request
	ArgumentsText string `json:"arguments_text"`
}

func viewApproval(request *approval.Request) approvalView {
	return approvalView{request, readable(request.Arguments)}
}

// readable is all of the arguments for a person, spelt as they were sent, with nothing invisible.
func readable(arguments wire.Value) string {
	if arguments == nil {
		return "{}"
	}
	text := jsontext.Value(arguments).Clone()
	if len(text) <= maxIndented {
		_ = text.Indent(jsontext.WithIndent("  ")) // a wire.Value is valid
	}
	lines := strings.Split(string(text), "\n")
	for i, line := range lines {
		lines[i] = diag.Visible(line)
	}
	return strings.Join(lines, "\n")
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
	detail := diag.Clip(decided.Tool, 200) + " of grant " + decided.Grant + " on upstream " + decided.Upstream
	if body.Note != "" {
		detail += ": " + body.Note
	}
	return viewApproval(decided), a.record(r, action, decided.ID, detail)
}
