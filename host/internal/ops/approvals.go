package ops

import (
	"context"
	"errors"
	"fmt"

	"github.com/toolgate-mcp/toolgate/host/internal/approval"
)

// The actions on calls that wait for a person.
var (
	ListApprovals  = define("approval.list", (*operation).listApprovals)
	DecideApproval = define("approval.decide", (*operation).decideApproval)
)

// Decision is a person's answer to a waiting call.
type Decision struct {
	ID      string `json:"id"`
	Approve bool   `json:"approve"`
	Note    string `json:"note"`
}

func (o *operation) listApprovals(ctx context.Context, _ None) ([]*approval.Request, error) {
	return o.Approvals.Pending(ctx)
}

func (o *operation) decideApproval(ctx context.Context, d Decision) (*approval.Request, error) {
	r, err := o.Approvals.Decide(ctx, d.ID, d.Approve, o.actor, d.Note)
	if errors.Is(err, approval.ErrNotPending) {
		return nil, fmt.Errorf("%w, so it is not waiting for approval; 'toolgate approval list' shows those that are", err)
	} else if err != nil {
		return nil, err
	}
	action := "approval.deny"
	if d.Approve {
		action = "approval.approve"
	}
	o.record(ctx, action, r.ID, r.Summary(d.Note))
	return r, nil
}
