package cli

import (
	"fmt"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/policy/pin"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

type pinReport struct {
	Upstream   string       `json:"upstream"`
	File       string       `json:"file"`
	Configured bool         `json:"configured"`
	Written    bool         `json:"written"`
	Tools      int          `json:"tools"`
	Changes    []pin.Change `json:"changes"`

	existed bool
}

func (a *app) printPinReport(cfg *config.Config, r pinReport) error {
	if a.json {
		return a.printJSON(r)
	}
	var lines []string
	for _, change := range r.Changes {
		lines = append(lines, change.Kind+": "+change.Tool)
		if r.existed && change.Kind != "removed" { // a first file is itself the thing to read
			lines = append(lines, differenceLines(change.Differences)...)
		}
	}
	lines = append(lines, r.summary())
	if !r.Configured && (r.existed || r.Written) {
		path, err := pathFrom(cfg.Dir, r.File)
		if err != nil {
			return err
		}
		lines = append(lines, fmt.Sprintf("To enforce it, set this under [upstreams.%s] in %s:", r.Upstream, cfg.Path),
			"  pins = "+string(rawjson.Quote(path)))
	}
	for _, line := range lines {
		if _, err := fmt.Fprintln(a.stdout, diag.Visible(line)); err != nil {
			return err
		}
	}
	return nil
}

// differenceLines never clips a value: what was slipped in may be at its end.
func differenceLines(differences []pin.Difference) (lines []string) {
	for _, d := range differences {
		lines = append(lines, "  "+strings.Join(d.Path, "."))
		if d.Pinned != nil {
			lines = append(lines, "    - "+string(d.Pinned))
		}
		if d.Current != nil {
			lines = append(lines, "    + "+string(d.Current))
		}
	}
	return lines
}

func (r pinReport) summary() string {
	file := diag.Short(r.File)
	switch {
	case r.Written:
		return fmt.Sprintf("Pinned the tools of %s in %s (%d in all).", r.Upstream, file, r.Tools)
	case !r.existed:
		return file + " does not exist; run without --check to write it."
	case len(r.Changes) > 0:
		return fmt.Sprintf("The tools of %s differ from %s; to accept that, run without --check.", r.Upstream, file)
	}
	return fmt.Sprintf("The tools of %s match %s.", r.Upstream, file)
}
