package cli

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
)

// printJSON prints v as indented JSON. A nil slice is an empty array.
func (a *app) printJSON(v any) error {
	data, err := json.Marshal(v, json.Deterministic(true), jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(a.stdout, "%s\n", data)
	return err
}

// printVisibleJSON is printJSON with escapes for what a terminal would hide or obey.
func (a *app) printVisibleJSON(v any) error {
	var plain bytes.Buffer
	if err := (&app{stdout: &plain}).printJSON(v); err != nil {
		return err
	}
	_, err := a.stdout.Write(diag.VisibleJSON(plain.Bytes()))
	return err
}

// printTable prints aligned rows. Cells may hold untrusted text.
func (a *app) printTable(rows [][]string) error {
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = diag.Visible(cell)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

// joinPairs is each NAME=VALUE, in the order of the names.
func joinPairs[V any](values map[string]V, separator string) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		pairs = append(pairs, fmt.Sprintf("%s=%v", name, values[name]))
	}
	return strings.Join(pairs, separator)
}

// printf prints v with --json, and otherwise the text.
func (a *app) printf(v any, format string, args ...any) error {
	if a.json {
		return a.printJSON(v)
	}
	_, err := fmt.Fprintf(a.stdout, format, args...)
	return err
}

// printRows prints v with --json, and otherwise the rows.
func (a *app) printRows(v any, rows [][]string) error {
	if a.json {
		return a.printJSON(v)
	}
	return a.printTable(rows)
}

// tell says on stderr what a command has done. That cannot be undone, so a failed write is no error.
func (a *app) tell(format string, args ...any) error {
	fmt.Fprintf(a.stderr, format+"\n", args...)
	return nil
}

// tableOf has the heading, and then a row for each item.
func tableOf[T any](items []T, row func(T) []string, heading ...string) [][]string {
	rows := [][]string{heading}
	for _, item := range items {
		rows = append(rows, row(item))
	}
	return rows
}

func expiryCell(at time.Time) string {
	if at.IsZero() {
		return "never"
	}
	return at.Format(time.RFC3339)
}
