package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
)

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
