package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
)

const (
	maxAuditPage  = 10_000
	auditToolCell = 48 // an agent's long tool name must not widen every row
)

// auditListing is how records of one type are found and shown.
type auditListing[Record any] struct {
	query   audit.Query[Record]
	noun    string
	heading []string
	row     func(*Record) []string
}

func (a *app) auditListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the latest decisions, newest first", Args: cobra.NoArgs}
	filter := auditFilter(cmd)
	limit := cmd.Flags().Int("limit", 50, "list at most `N` records")
	follow := cmd.Flags().BoolP("follow", "f", false, "list oldest first, and go on as records arrive")
	acts := cmd.Flags().Bool("acts", false, "list administrative acts instead of decisions")
	cmd.RunE = func(*cobra.Command, []string) error {
		switch {
		case *limit < 1 || *limit > maxAuditPage:
			return usagef("--limit is from 1 to %d; 'toolgate audit export' prints every decision", maxAuditPage)
		case *follow && !filter.Until.IsZero():
			return usagef("--follow has no end, so it takes no --until")
		case *acts && cmp.Or(filter.Grant, filter.Tool, filter.Decision) != "":
			return usagef("--grant, --tool and --decision select decisions; --acts takes --since and --until")
		case *acts:
			heading := []string{"TIME", "ACTOR", "ACTION", "SUBJECT", "DETAIL"}
			return auditListing[audit.NotedAct]{audit.Acts(*filter), "acts", heading, actRow}.run(a, *limit, *follow)
		}
		heading := []string{"ID", "TIME", "GRANT", "TOOL", "DECISION", "CODE"}
		return auditListing[audit.Decision]{audit.Decisions(*filter), "decisions", heading, decisionRow}.run(a, *limit, *follow)
	}
	return cmd
}

func (l auditListing[Record]) run(a *app, limit int, follow bool) error {
	return a.readAudit(func(log *audit.Reader) error {
		count := a.countRecords(log)
		records, err := l.query.Latest(log, limit)
		count.Done()
		switch {
		case err != nil:
			return err
		case follow:
			return l.follow(a, log, records)
		case a.json:
			return a.printJSON(records)
		case len(records) == 0:
			return a.tell("No %s found.", l.noun)
		}
		return a.printTable(tableOf(records, l.row, l.heading...))
	})
}

func decisionRow(d *audit.Decision) []string {
	code := d.Code
	if d.WouldDeny != "" {
		code = "would deny: " + d.WouldDeny
	}
	if d.Count > 1 {
		code += fmt.Sprintf(" (%d requests)", d.Count)
	}
	if d.Resumes {
		code = strings.TrimSpace(code + " (resumes)")
	}
	tool := strings.TrimSpace(d.Method + " " + d.Tool)
	return []string{d.ID, d.Time.Format(time.RFC3339), d.Grant, diag.Clip(tool, auditToolCell), d.Decision, code}
}

func actRow(act *audit.NotedAct) []string {
	return []string{cmp.Or(act.Time, act.Noted).Format(time.RFC3339), act.Actor, act.Action, act.Subject, act.Detail}
}

const followInterval = 200 * time.Millisecond

// follow prints the latest records, then new ones until the process is ended.
func (l auditListing[Record]) follow(a *app, log *audit.Reader, latest []*Record) error {
	show := jsonLines[Record](a.stdout)
	if !a.json {
		table := &growingTable{out: a.stdout, widths: make([]int, len(l.heading))}
		for _, row := range tableOf(latest, l.row, l.heading...) {
			table.format(row)
		}
		if err := table.print(l.heading); err != nil {
			return err
		}
		show = func(record *Record) error { return table.print(l.row(record)) }
	}
	for _, record := range slices.Backward(latest) {
		if err := show(record); err != nil {
			return err
		}
	}
	for {
		if err := damageIn(log); err != nil {
			a.complain(err)
		}
		time.Sleep(followInterval)
		from := log.End()
		if err := log.Refresh(); err != nil {
			return err
		}
		if err := audit.After(log, from, l.query, show); errors.Is(err, audit.ErrOvertaken) {
			a.complain(err)
		} else if err != nil {
			return err
		}
	}
}

// growingTable prints rows as they come, in columns as wide as their widest cell so far.
type growingTable struct {
	out    io.Writer
	widths []int
}

func (t *growingTable) format(row []string) string {
	var line strings.Builder
	for i, cell := range row {
		cell = diag.Visible(cell)
		t.widths[i] = max(t.widths[i], utf8.RuneCountInString(cell))
		fmt.Fprintf(&line, "%-*s  ", t.widths[i], cell)
	}
	return strings.TrimRight(line.String(), " ")
}

func (t *growingTable) print(row []string) error {
	_, err := fmt.Fprintln(t.out, t.format(row))
	return err
}
