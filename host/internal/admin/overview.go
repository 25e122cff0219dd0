package admin

import (
	"cmp"
	"net/http"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
)

// Health is what the gateway says of itself on the overview.
type Health struct {
	Version            string    `json:"version"`
	URL                string    `json:"url"`
	Started            time.Time `json:"started"`
	Unready            string    `json:"unready,omitzero"`
	CertificateExpires time.Time `json:"certificate_expires,omitzero"`
	ReportMode         []string  `json:"report_mode"`
	Reload             any       `json:"reload,omitempty"`
}

func (a *api) overview(r *request) (any, error) {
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
	pending, err := a.Gate.Approvals.Count(r.Context())
	return struct {
		Range string `json:"range"`
		chart
		Pending   int            `json:"pending"`
		Upstreams []upstreamView `json:"upstreams"`
		Health
	}{span, counted, pending, a.upstreams(r.set.Config), a.Health()}, err
}
