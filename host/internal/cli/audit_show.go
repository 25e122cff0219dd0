package cli

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
)

func (a *app) auditShowCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "show ID",
		Short: "Explain one decision",
		Args:  cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			return a.readAudit(func(log *audit.Reader) error {
				decision, outcome, err := log.Find(strings.ToLower(strings.TrimSpace(args[0])))
				if err != nil {
					return err
				}
				rule := a.quoteRule(decision)
				rows := append(decisionRows(decision, rule), outcomeRows(decision, outcome)...)
				rows = slices.DeleteFunc(rows, func(row []string) bool { return row[1] == "" })
				return a.printRows(explainedDecision{decision, rule, outcome}, rows)
			})
		},
	}
}

type explainedDecision struct {
	*audit.Decision
	quotedRule
	Outcome *audit.Outcome `json:"outcome"`
}

func decisionLabels(d *audit.Decision) string { return joinPairs(d.Labels, ", ") }

func decisionRows(d *audit.Decision, rule quotedRule) [][]string {
	rows := [][]string{
		{"ID", d.ID},
		{"Time", d.Time.Format(time.RFC3339Nano)},
		{"Grant", d.Grant},
		{"Labels", decisionLabels(d)},
		{"Client", d.Client},
		{"Session", d.Session},
		{"Upstream", d.Upstream},
		{"Method", d.Method},
		{subjectHeading(d), d.Tool},
		{"Argument names", strings.Join(d.ArgumentNames, ", ")},
		{"Arguments", string(d.Arguments)},
		{"Decision", d.Decision},
		{"Code", d.Code},
		{"Would deny", d.WouldDeny},
		{"Reason", d.Reason},
		{"Rule", d.Rule},
		{"Rule at", d.RuleAt},
		{"Rule text", rule.String()},
		{"Policy hash", d.PolicyHash},
		{"Approval", d.ApprovalID},
	}
	if d.Count > 0 {
		rows = append(rows, []string{"Requests", strconv.FormatInt(d.Count, 10)})
	}
	if d.Resumes {
		rows = append(rows, []string{"Resumes", "a running call, with the client's answers"})
	}
	if d.Clipped {
		rows = append(rows, []string{"Clipped", "part of this call was too long to record"})
	}
	return rows
}

func subjectHeading(d *audit.Decision) string {
	if d.Method != "" {
		return "Subject"
	}
	return "Tool"
}

func outcomeRows(d *audit.Decision, o *audit.Outcome) [][]string {
	switch {
	case o != nil:
		return [][]string{
			{"Outcome", o.Status + " after " + o.Latency.String()},
			{"Outcome code", o.Code},
			{"Outcome reason", o.Reason},
			{"Outcome rule", o.Rule},
			{"Redacted by", strings.Join(o.Redacted, ", ")},
		}
	case d.Decision == audit.Allow && !d.AwaitsOutcome():
		return nil
	case d.Decision == audit.Allow:
		return [][]string{{"Outcome", "none recorded: the call is still running, or the gateway stopped or could not write"}}
	}
	return [][]string{{"Outcome", "not sent to the upstream"}}
}
