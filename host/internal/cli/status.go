package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/server"
)

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Show whether the gateway runs, and how its last reload and its upstreams fare",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			cfg, err := a.locate()
			if err != nil {
				return err
			}
			status, err := server.ReadStatus(cfg)
			if err == nil && a.json {
				err = a.printJSON(status)
			} else if err == nil && status.Running {
				err = a.printTable(statusRows(status))
			}
			if err == nil && !status.Running {
				return errGatewayNotRunning
			}
			return err
		},
	}
}

// locate is the configuration as far as it can be read: a broken file is just
// what an operator wants to ask about.
func (a *app) locate() (*config.Config, error) {
	cfg, err := config.Load(a.configPath)
	if cfg != nil {
		return cfg, nil
	}
	if guess := config.Salvage(a.configPath); guess != nil {
		return guess, nil
	}
	return nil, err
}

func statusRows(s server.Status) [][]string {
	rows := [][]string{
		{"Gateway", fmt.Sprintf("%s, toolgate %s, process %d", cmp.Or(s.Unready, "serving"), s.Version, s.PID)},
		{"URL", s.URL},
		{"Started", s.Started.UTC().Format(time.RFC3339)},
	}
	if !s.CertificateExpires.IsZero() {
		rows = append(rows, []string{"Certificate", "expires " + s.CertificateExpires.UTC().Format(time.RFC3339)})
	}
	for _, name := range slices.Sorted(maps.Keys(s.Upstreams)) {
		health := s.Upstreams[name]
		state := "starts on first use"
		if health.Connections > 0 {
			state = fmt.Sprintf("%d running", health.Connections)
		}
		rows = append(rows, []string{"Upstream " + name, cmp.Or(health.Fault, state)})
	}
	for _, file := range s.ReportMode {
		rows = append(rows, []string{"Report mode", file + " lets through what its rules would refuse"})
	}
	return append(rows, reloadRows(s.Reload)...)
}

func reloadRows(r *server.Reloaded) [][]string {
	if r == nil {
		return [][]string{{"Last reload", "none"}}
	}
	when := r.Time.UTC().Format(time.RFC3339)
	rows := [][]string{{"Last reload", "succeeded at " + when}}
	if r.Error != "" {
		rows[0][1] = "failed at " + when + "; the previous configuration is still served"
		for line := range strings.SplitSeq(r.Error, "\n") {
			rows = append(rows, []string{"", line})
		}
	}
	if len(r.NeedsRestart) > 0 {
		rows = append(rows, []string{"Needs a restart", strings.Join(r.NeedsRestart, ", ")})
	}
	return rows
}
