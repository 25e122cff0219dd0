package admin

import (
	"cmp"
	"net/http"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/ops"
)

func (a *API) overview(r *request) (any, error) {
	span := cmp.Or(r.URL.Query().Get("range"), "1h")
	t := a.tallies[span]
	if t == nil {
		return nil, failf(http.StatusBadRequest, "range must be 15m, 1h, 6h, 24h or 7d")
	}
	log, err := audit.OpenReader(a.fixed.DataDir)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	counted, err := t.chart(log, a.Now(), countPerRequest)
	if err != nil {
		return nil, err
	}
	pending, err := a.Approvals.Count(r.Context())
	status := a.Gateway.Status(r.Context())
	return struct {
		Range string `json:"range"`
		chart
		Pending    int            `json:"pending"`
		Upstreams  []upstreamView `json:"upstreams"`
		ReportMode []string       `json:"report_mode"`
		ops.Status
	}{span, counted, pending, viewUpstreams(r.set.Config, status), status.ReportMode, status}, err
}
