package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
)

const (
	maxAuditPage  = 10_000
	auditToolCell = 48 // an agent's long tool name must not widen every row
)

func (a *app) auditListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the latest decisions, newest first", Args: cobra.NoArgs}
	filter := auditFilter(cmd)
	limit := cmd.Flags().Int("limit", 50, "list at most `N` decisions")
	cmd.RunE = func(*cobra.Command, []string) error {
		if *limit < 1 || *limit > maxAuditPage {
			return usagef("--limit is from 1 to %d; 'toolgate audit export' prints every decision", maxAuditPage)
		}
		return a.readAudit(func(log *audit.Reader) error {
			decisions, err := log.Latest(*filter, *limit)
			if err != nil {
				return err
			}
			return a.printDecisions(decisions)
		})
	}
	return cmd
}

func (a *app) printDecisions(decisions []*audit.Decision) error {
	if a.json {
		return a.printJSON(decisions)
	}
	if len(decisions) == 0 {
		fmt.Fprintln(a.stderr, "No decisions found.")
		return nil
	}
	rows := [][]string{{"ID", "TIME", "GRANT", "TOOL", "DECISION", "CODE"}}
	for _, d := range decisions {
		code := d.Code
		if d.WouldDeny != "" {
			code = "would deny: " + d.WouldDeny
		}
		rows = append(rows, []string{d.ID, d.Time.Format(time.RFC3339), d.Grant, diag.Clip(d.Tool, auditToolCell), d.Decision, code})
	}
	return a.printTable(rows)
}
