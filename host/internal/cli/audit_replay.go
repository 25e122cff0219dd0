package cli

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/gate"
	"github.com/toolgate-mcp/toolgate/host/internal/policytest"
)

// replayReport counts every change, and lists the first of them.
type replayReport struct {
	Summary policytest.Summary   `json:"summary"`
	Changes []*policytest.Change `json:"changes"`
}

func (a *app) auditReplayCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "replay --policy FILE", Short: "Show the past calls that another policy would decide differently", Args: cobra.NoArgs}
	filter := auditFilter(cmd)
	source := cmd.Flags().String("policy", "", "the policy to try: a `FILE`, or builtin:NAME")
	limit := cmd.Flags().Int("limit", 1000, "list at most `N` changes; the summary counts all")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *source == "" {
			return usagef("name the policy to try with --policy FILE")
		}
		if *limit < 0 {
			return usagef("--limit must not be negative")
		}
		loader := a.loader()
		defer loader.Close()
		r, err := loadNamedPolicy(cmd.Context(), loader, *source)
		if err != nil {
			return err
		}
		return a.readAudit(func(log *audit.Reader) error {
			report, err := a.replay(cmd.Context(), log, r, *filter, *limit)
			if err != nil {
				return err
			}
			return a.printReplay(report)
		})
	}
	return cmd
}

func (a *app) replay(ctx context.Context, log *audit.Reader, r *gate.Rules, shown audit.Filter, limit int) (report replayReport, _ error) {
	replay, err := policytest.NewReplay(r)
	if err != nil {
		return report, err
	}
	defer replay.Close()
	progress := a.progress("Calls replayed")
	defer progress.Done()
	err = log.Each(countedWith(shown, r), func(d *audit.Decision) error {
		progress.Step()
		if !isShown(shown, d) {
			replay.Charge(ctx, d)
		} else if change := replay.Judge(ctx, d); change != nil && len(report.Changes) < limit {
			report.Changes = append(report.Changes, change)
		}
		return nil
	})
	report.Summary = replay.Summary()
	return report, err
}

// countedWith widens a filter to the calls that may have taken quota from those that it selects.
func countedWith(shown audit.Filter, r *gate.Rules) audit.Filter {
	if len(r.Limits()) == 0 {
		return shown
	}
	return audit.Filter{Grant: shown.Grant, Until: shown.Until}
}

func (a *app) printReplay(report replayReport) error {
	if a.json {
		return a.printJSON(report)
	}
	s := report.Summary
	if len(report.Changes) > 0 {
		row := func(c *policytest.Change) []string {
			return []string{c.ID, c.Time.Format(time.RFC3339), c.Grant, diag.Clip(c.Tool, auditToolCell), verdictCell(c.Was), verdictCell(c.Now), c.Now.Rule}
		}
		if err := a.printTable(tableOf(report.Changes, row, "ID", "TIME", "GRANT", "TOOL", "WAS", "NOW", "RULE")); err != nil {
			return err
		}
		fmt.Fprintln(a.stdout)
	}
	fmt.Fprintf(a.stdout, "Calls replayed: %d (%d changed, %d unchanged, %d undecided).\n", s.Calls, s.Changed, s.Unchanged, s.Undecided)
	if more := s.Changed - int64(len(report.Changes)); more > 0 {
		fmt.Fprintf(a.stdout, "Changes not listed: %d. Raise --limit to see them.\n", more)
	}
	return a.printUnjudged(s.Unjudged)
}

func verdictCell(v policytest.Verdict) string {
	if v.WouldDeny != "" {
		return "would deny: " + v.WouldDeny
	}
	return v.Code
}

func (a *app) printUnjudged(unjudged []policytest.Unjudged) error {
	if len(unjudged) == 0 {
		return nil
	}
	fmt.Fprint(a.stdout, "\nThese rules could not be judged. Limits count such a call only if it was allowed at the time.\n")
	rows := [][]string{{"RULE", "CALLS", "WHY"}}
	for _, u := range unjudged {
		rows = append(rows, []string{u.Rule, strconv.FormatInt(u.Calls, 10), u.Why})
	}
	return a.printTable(rows)
}

// isShown applies the parts of a filter that countedWith drops.
func isShown(f audit.Filter, d *audit.Decision) bool {
	return f.SelectsTool(d.Tool) && (f.Decision == "" || f.Decision == d.Decision) && !d.Time.Before(f.Since)
}
