package cli

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/gateway"
	"github.com/toolgate-mcp/toolgate/host/internal/policy"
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

func decisionRows(d *audit.Decision, rule quotedRule) [][]string {
	rows := [][]string{
		{"ID", d.ID},
		{"Time", d.Time.Format(time.RFC3339Nano)},
		{"Grant", d.Grant},
		{"Labels", joinPairs(d.Labels, ", ")},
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

const maxQuotedRule = 300

// quotedRule is what the policy file says today of a recorded rule.
type quotedRule struct {
	Text  string `json:"rule_text,omitempty"`
	State string `json:"policy_state,omitempty"` // unchanged, changed or unreadable
}

// quoteRule quotes only a file that still has the recorded hash, since any other
// could show a rule that did not decide the call.
func (a *app) quoteRule(d *audit.Decision) quotedRule {
	at, ok := diag.ParsePosition(d.RuleAt)
	if !ok {
		return quotedRule{}
	}
	state := "unreadable"
	for _, source := range a.policyCandidates(at.File) {
		text, err := gateway.ReadPolicy(source)
		if err != nil {
			continue
		}
		if policy.Hash(text) == d.PolicyHash {
			return quotedRule{ruleLine(string(text), at.Line, at.Column), "unchanged"}
		}
		state = "changed"
	}
	return quotedRule{State: state}
}

// policyCandidates is where a recorded name may lead. A relative one starts at the
// gateway's working directory, which is at or above the configuration as a rule.
func (a *app) policyCandidates(name string) []string {
	candidates := []string{name}
	path, err := filepath.Abs(a.configPath)
	for err == nil && filepath.IsLocal(name) && path != filepath.Dir(path) {
		path = filepath.Dir(path)
		candidates = append(candidates, filepath.Join(path, name))
	}
	return candidates
}

// ruleLine starts a line that is too long to quote at the rule's column.
func ruleLine(text string, number, column int) string {
	lines := strings.Split(text, "\n")
	if number < 1 || number > len(lines) {
		return ""
	}
	line := []rune(lines[number-1])
	if len(line) > maxQuotedRule && column > 1 && column <= len(line) {
		line = append([]rune("…"), line[column-1:]...)
	}
	return diag.Clip(strings.TrimSpace(string(line)), maxQuotedRule)
}

func (q quotedRule) String() string {
	switch q.State {
	case "changed":
		return "not quoted: the policy has changed since this call"
	case "unreadable":
		return "not quoted: the policy file cannot be read from here"
	}
	return q.Text
}
