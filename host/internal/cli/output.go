package cli

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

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
