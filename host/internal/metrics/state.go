package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// State is what is read at a scrape rather than counted.
type State struct {
	Connections        map[string]int  // by upstream
	Failing            map[string]bool // likewise
	PendingApprovals   int             // negative if the store cannot say
	CertificateExpires time.Time       // zero without TLS
	ReloadFailed       bool
}

type stateCollector func() State

// Describe describes nothing, which lets the metrics differ between scrapes.
func (stateCollector) Describe(chan<- *prometheus.Desc) {}

func (read stateCollector) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, value float64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), prometheus.GaugeValue, value)
	}
	flag := map[bool]float64{true: 1}
	s := read()
	for name, connections := range s.Connections {
		labels := prometheus.Labels{"upstream": name}
		gauge("toolgate_upstream_connections", "Running processes or sessions.", float64(connections), labels)
		gauge("toolgate_upstream_failing", "1 if the upstream failed and has not started since.", flag[s.Failing[name]], labels)
	}
	if s.PendingApprovals >= 0 {
		gauge("toolgate_approvals_pending", "Requests that wait for a person.", float64(s.PendingApprovals), nil)
	}
	if !s.CertificateExpires.IsZero() {
		gauge("toolgate_certificate_expiry_timestamp_seconds", "When the certificate expires.", float64(s.CertificateExpires.Unix()), nil)
	}
	gauge("toolgate_last_reload_failed", "1 if the files on disk are not the ones being served.", flag[s.ReloadFailed], nil)
}
