package cli

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
)

func (a *app) auditExportCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "export", Short: "Print every decision as JSON Lines or CSV, oldest first", Args: cobra.NoArgs}
	filter := auditFilter(cmd)
	format := cmd.Flags().String("format", "jsonl", "`jsonl|csv`")
	cmd.RunE = func(*cobra.Command, []string) error {
		export := exportJSONLines
		switch format := strings.ToLower(*format); {
		case format == "csv" && a.json:
			return usagef("--json and --format csv exclude each other")
		case format == "csv":
			export = exportCSV
		case format != "jsonl":
			return usagef("--format is jsonl or csv")
		}
		return a.readAudit(func(log *audit.Reader) error {
			if !isTerminalOutput(a.stdout) { // where the count would land among the records
				defer a.countRecords(log).Done()
			}
			out := bufio.NewWriterSize(a.stdout, 64<<10)
			return cmp.Or(export(out, log, *filter), out.Flush())
		})
	}
	return cmd
}

func exportJSONLines(out io.Writer, log *audit.Reader, filter audit.Filter) error {
	return log.Each(filter, jsonLines[audit.Decision](out))
}

func jsonLines[Record any](out io.Writer) func(*Record) error {
	lines := jsontext.NewEncoder(out)
	return func(record *Record) error { return json.MarshalEncode(lines, record, json.Deterministic(true)) }
}

func exportCSV(out io.Writer, log *audit.Reader, filter audit.Filter) error {
	err := writeCSV(out, "id", "time", "grant", "upstream", "tool", "decision", "code", "rule", "would_deny", "reason",
		"rule_at", "policy_hash", "session", "client", "approval_id", "argument_names", "arguments", "labels", "clipped",
		"method", "resumes", "count")
	if err != nil {
		return err
	}
	return log.Each(filter, func(d *audit.Decision) error {
		return writeCSV(out, d.ID, d.Time.Format(time.RFC3339Nano), d.Grant, d.Upstream, d.Tool, d.Decision, d.Code, d.Rule, d.WouldDeny, d.Reason,
			d.RuleAt, d.PolicyHash, d.Session, d.Client, d.ApprovalID, strings.Join(d.ArgumentNames, ", "), string(d.Arguments),
			joinPairs(d.Labels, ", "), strconv.FormatBool(d.Clipped), d.Method, strconv.FormatBool(d.Resumes), strconv.FormatInt(d.Requests(), 10))
	})
}

func writeCSV(out io.Writer, cells ...string) error {
	for i, cell := range cells {
		cells[i] = inertCell(cell)
	}
	return csv.NewWriter(out).WriteAll([][]string{cells})
}

// inertCell is text that no spreadsheet takes for a formula, on one line. Many
// locales split cells at semicolons, so what follows one is guarded too.
func inertCell(text string) string {
	parts := strings.Split(diag.Visible(text), ";")
	for i, part := range parts {
		start := strings.TrimLeftFunc(part, func(r rune) bool { return unicode.IsSpace(r) || r == '"' })
		if strings.IndexAny(start, "=+-@＝＋－＠") == 0 {
			parts[i] = "'" + part
		}
	}
	return strings.Join(parts, ";")
}
