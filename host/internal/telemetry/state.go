package telemetry

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// State is what is read at a scrape rather than counted.
type State struct {
	Upstreams          map[string]Upstream
	Faults             map[string]bool // by the part of the gateway
	Freezes            int
	Restored           bool // one of them is that of a store which may lack revocations
	ClosedGrants       int
	Buffered           int64
	AuditPruned        int64
	DiskFree           int64     // negative if the system cannot say
	PendingApprovals   int       // negative if the store cannot say
	CertificateExpires time.Time // zero without TLS
	ReloadFailed       bool
}

// Upstream is the state of one upstream.
type Upstream struct {
	Connections, Refusals int
	Failing, Closed       bool
}

type stateCollector func() State

// Describe describes nothing, which lets the metrics differ between scrapes.
func (stateCollector) Describe(chan<- *prometheus.Desc) {}

func (read stateCollector) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, value float64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), prometheus.GaugeValue, value)
	}
	counter := func(name, help string, value float64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), prometheus.CounterValue, value)
	}
	flag := map[bool]float64{true: 1}
	s := read()
	for name, u := range s.Upstreams {
		labels := prometheus.Labels{"upstream": name}
		gauge("toolgate_upstream_connections", "Running processes or sessions.", float64(u.Connections), labels)
		gauge("toolgate_upstream_failing", "1 if the upstream failed and has not started since.", flag[u.Failing], labels)
		counter("toolgate_upstream_refusals_total", "Requests that found no room within bounds.processes.", float64(u.Refusals), labels)
		gauge("toolgate_upstream_closed", "1 if the upstream's policy or pins do not load, so that its calls are denied.", flag[u.Closed], labels)
	}
	for part, faulty := range s.Faults {
		gauge("toolgate_fault", "1 while that part of the gateway has a fault, which 'toolgate status' explains.", flag[faulty], prometheus.Labels{"part": part})
	}
	gauge("toolgate_frozen", "Freezes in force.", float64(s.Freezes), nil)
	gauge("toolgate_store_restored", "1 while the store is frozen because it may lack revocations.", flag[s.Restored], nil)
	gauge("toolgate_grants_closed", "Grants whose own policy or token file does not load.", float64(s.ClosedGrants), nil)
	counter("toolgate_audit_pruned_records_total", "Records that bounds.audit_size removed before their age.", float64(s.AuditPruned), nil)
	gauge("toolgate_buffered_bytes", "What counts toward bounds.buffered.", float64(s.Buffered), nil)
	if s.DiskFree >= 0 {
		gauge("toolgate_disk_free_bytes", "Room left on the disk of data_dir.", float64(s.DiskFree), nil)
	}
	if s.PendingApprovals >= 0 {
		gauge("toolgate_approvals_pending", "Requests that wait for a person.", float64(s.PendingApprovals), nil)
	}
	if !s.CertificateExpires.IsZero() {
		gauge("toolgate_certificate_expiry_timestamp_seconds", "When the certificate expires.", float64(s.CertificateExpires.Unix()), nil)
	}
	gauge("toolgate_last_reload_failed", "1 if the files on disk are not the ones being served.", flag[s.ReloadFailed], nil)
}
