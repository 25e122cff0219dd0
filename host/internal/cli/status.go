package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/ops"
	"github.com/toolgate-mcp/toolgate/host/internal/upstream"
)

// maxClosedGrants keeps the status to one screen; --json has them all.
const maxClosedGrants = 20

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Show whether the gateway runs, what is frozen or at fault, and how its upstreams fare",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			status, err := ask(a, ops.ShowStatus, ops.None{})
			switch {
			case a.json && (err == nil || errors.Is(err, errGatewayNotRunning)):
				return errors.Join(err, a.printJSON(status))
			case err != nil:
				return err
			}
			return a.printTable(a.statusRows(status))
		},
	}
}

func (a *app) statusRows(s ops.Status) [][]string {
	rows := [][]string{
		{"Gateway", fmt.Sprintf("%s, toolgate %s, process %d", gatewayState(s), s.Version, s.PID)},
		{"URL", s.URL},
		{"Started", s.Started.UTC().Format(time.RFC3339)},
	}
	if !s.CertificateExpires.IsZero() {
		rows = append(rows, []string{"Certificate", "expires " + s.CertificateExpires.UTC().Format(time.RFC3339)})
	}
	for _, f := range s.Frozen {
		rows = append(rows, []string{"Frozen", a.describeFreeze(f)})
	}
	for _, part := range slices.Sorted(maps.Keys(s.Faults)) {
		rows = append(rows, []string{"Fault", s.Faults[part]})
	}
	for _, name := range slices.Sorted(maps.Keys(s.Upstreams)) {
		rows = append(rows, upstreamRows(name, s.Upstreams[name])...)
	}
	rows = append(rows, closedGrantRows(s.ClosedGrants)...)
	if s.AuditPruned.Records > 0 {
		rows = append(rows, []string{"Audit log", describePruning(s.AuditPruned)})
	}
	for _, file := range s.ReportMode {
		rows = append(rows, []string{"Report mode", file + " lets through what its rules would refuse"})
	}
	if s.Reload == nil || !s.Reload.Partial { // or they are the reload's error
		rows = append(rows, linesRows("Not loaded", strings.Join(s.Problems, "\n"))...)
	}
	return append(rows, reloadRows(s.Reload)...)
}

func gatewayState(s ops.Status) string {
	switch {
	case s.Unready != "":
		return s.Unready
	case slices.ContainsFunc(s.Frozen, func(f *grant.Freeze) bool { return f.Restored || f.IsZero() }):
		return "frozen"
	case len(s.Frozen) > 0:
		return "serving, in part frozen"
	}
	return "serving"
}

// linesRows has a row for each line, and the heading in the first.
func linesRows(heading, text string) (rows [][]string) {
	for line := range strings.Lines(text) {
		rows, heading = append(rows, []string{heading, strings.TrimSuffix(line, "\n")}), ""
	}
	return rows
}

func upstreamRows(name string, u ops.UpstreamStatus) [][]string {
	state := "starts on first use"
	switch {
	case u.Closed != "":
		state = "closed: " + u.Closed
	case u.Fault != "":
		state = u.Fault
	case u.Connections > 0:
		state = fmt.Sprintf("%d running", u.Connections)
	}
	if u.Confinement != "" {
		state += "\n" + describeConfinement(u.Health)
	}
	if u.Refusals > 0 {
		state += fmt.Sprintf("\n%d requests found no room within bounds.processes, the last at %s", u.Refusals, u.LastRefusal.UTC().Format(time.RFC3339))
	}
	return linesRows("Upstream "+name, state)
}

func describeConfinement(h upstream.Health) string {
	text := map[string]string{
		upstream.Confined:    "confined",
		upstream.ByUser:      "not confined, but run as a user of its own",
		upstream.Unconfined:  "not confined (confine = false): it can read and change the gateway's files",
		upstream.Unavailable: "cannot be confined, and so does not start",
	}[h.Confinement]
	if len(h.Lacks) > 0 {
		text += "; this system lacks: " + strings.Join(h.Lacks, "; ")
	}
	return text
}

func describePruning(p audit.Pruning) string {
	var losses []string
	for _, loss := range p.Grants {
		losses = append(losses, fmt.Sprintf("%d of %s", loss.Records, cmp.Or(loss.Grant, "no grant")))
	}
	return fmt.Sprintf("bounds.audit_size has pruned %d records before their age, the last at %s: %s", p.Records, p.Last.UTC().Format(time.RFC3339), strings.Join(losses, ", "))
}

func closedGrantRows(closed map[string]string) (rows [][]string) {
	for i, name := range slices.Sorted(maps.Keys(closed)) {
		if i == maxClosedGrants {
			return append(rows, []string{"", fmt.Sprintf("and %d more closed grants", len(closed)-i)})
		}
		rows = append(rows, linesRows("Grant "+name, "closed: "+closed[name])...)
	}
	return rows
}

func reloadRows(r *ops.Reload) [][]string {
	if r == nil {
		return [][]string{{"Last reload", "none"}}
	}
	when := r.Time.UTC().Format(time.RFC3339)
	outcome := "succeeded at " + when
	if r.Partial {
		outcome = "failed at " + when + " in part; where a file is bad, the previous configuration is still served or calls are denied"
	} else if r.Error != "" {
		outcome = "failed at " + when + "; the previous configuration is still served"
	}
	return slices.Concat([][]string{{"Last reload", outcome}}, linesRows("", r.Error), linesRows("Needs a restart", strings.Join(r.NeedsRestart, ", ")))
}
