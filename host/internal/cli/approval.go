package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/toolgate-mcp/toolgate/host/internal/approval"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/ops"
)

func (a *app) approvalCommand() *cobra.Command {
	return group("approval", "Decide on calls that wait for a person",
		&cobra.Command{Use: "list", Short: "Show the waiting calls with their arguments", Args: cobra.NoArgs, RunE: a.listApprovals},
		a.decideCommand("approve", "Let a waiting call run once", true),
		a.decideCommand("deny", "Refuse a waiting call; the agent reads the note", false))
}

func (a *app) listApprovals(cmd *cobra.Command, _ []string) error {
	pending, err := do(cmd.Context(), a, ops.ListApprovals, ops.None{})
	if err != nil {
		return err
	}
	if a.json {
		return a.printVisibleJSON(pending)
	}
	if len(pending) == 0 {
		fmt.Fprintln(a.stderr, "No call is waiting for approval.")
	}
	for _, request := range pending {
		if err := a.printApproval(request); err != nil {
			return err
		}
	}
	return nil
}

func (a *app) printApproval(r *approval.Request) error {
	arguments, err := argumentLines(r.Arguments.Canonical()) // which undoes escapes that would hide a word
	if err != nil {
		return fmt.Errorf("the arguments of approval %s: %w", r.ID, err)
	}
	var text strings.Builder
	for _, line := range append([]string{
		r.ID,
		"  Tool       " + r.Tool,
		"  Grant      " + r.Grant,
		"  Upstream   " + r.Upstream,
		"  Rule       " + r.Rule,
		"  Reason     " + r.Reason,
		"  Expires    " + r.Expires.UTC().Format(time.RFC3339),
		"  Arguments",
	}, arguments...) {
		text.WriteString(diag.Visible(line) + "\n")
	}
	_, err = fmt.Fprintln(a.stdout, text.String())
	return err
}

// argumentLines shows each argument as JSON, but code line by line, behind a
// bar so that it cannot pass for another argument or request.
func argumentLines(arguments []byte) (lines []string, err error) {
	var members map[string]jsontext.Value
	if err := json.Unmarshal(arguments, &members); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		var text string
		if json.Unmarshal(members[name], &text) != nil || !strings.Contains(text, "\n") {
			lines = append(lines, fmt.Sprintf("    %q: %s", name, members[name]))
			continue
		}
		lines = append(lines, fmt.Sprintf("    %q:", name))
		for line := range strings.SplitSeq(text, "\n") {
			lines = append(lines, "      | "+line)
		}
	}
	return lines, nil
}

func (a *app) decideCommand(verb, short string, approve bool) *cobra.Command {
	var note string
	cmd := &cobra.Command{Use: verb + " ID", Short: short, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			r, err := do(cmd.Context(), a, ops.DecideApproval, ops.Decision{ID: args[0], Approve: approve, Note: note})
			switch {
			case err != nil:
				return err
			case a.json:
				return a.printVisibleJSON(r)
			case approve:
				return a.tell("Approved %s for grant %q. It runs once, now or when the agent repeats it.", diag.Visible(r.Tool), r.Grant)
			}
			return a.tell("Denied %s for grant %q.", diag.Visible(r.Tool), r.Grant)
		}}
	cmd.Flags().StringVar(&note, "note", "", "why, in `TEXT` that the audit log keeps")
	return cmd
}
