package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/disk"
	"github.com/toolgate-mcp/toolgate/host/internal/policy/pin"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

func (a *app) pinCommand() *cobra.Command {
	var name, output string
	var check bool
	cmd := &cobra.Command{
		Use:   "pin",
		Short: "Record an upstream's tool definitions, or show how they have changed",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := config.Load(a.configPath)
			if err != nil {
				return err
			}
			u, err := upstreamNamed(cfg, name)
			if err != nil {
				return err
			}
			file, err := filepath.Abs(cmp.Or(output, u.Pins, filepath.Join(cfg.Dir, u.Name+".pins.json")))
			if err != nil {
				return err
			}
			return a.pin(cmd.Context(), cfg, u, file, check)
		},
	}
	cmd.Flags().StringVar(&name, "upstream", "", "the upstream's `NAME` (default: the only one)")
	cmd.Flags().StringVarP(&output, "output", "o", "", "the pins `FILE` (default: the upstream's pins, or NAME.pins.json)")
	cmd.Flags().BoolVar(&check, "check", false, "write nothing, and exit with 1 if the tools differ from the file")
	return cmd
}

func (a *app) pin(ctx context.Context, cfg *config.Config, u *config.Upstream, file string, check bool) error {
	recorded, exists, err := readPins(file)
	if err != nil {
		return err
	}
	tools, err := a.listTools(ctx, cfg, u)
	if err != nil {
		return err
	}
	definitions := map[string]rawjson.Value{}
	for _, tool := range tools {
		definitions[tool.Name] = tool.Definition
	}
	current := pin.New(definitions)
	report := pinReport{Upstream: u.Name, File: file, Configured: file == u.Pins, Tools: len(tools), Changes: recorded.Changes(current), existed: exists}
	differs := !exists || len(report.Changes) > 0
	if report.Written = differs && !check; report.Written {
		text, err := current.Format()
		if err == nil {
			err = disk.Replace(file, text, 0o644)
		}
		if err != nil {
			return fmt.Errorf("writing %s: %w", diag.Short(file), err)
		}
	}
	return cmp.Or(a.printPinReport(cfg, report), failIf(differs && check))
}

// readPins fails on a file that is not pins, so that such a file is never overwritten.
func readPins(file string) (pins *pin.Pins, exists bool, err error) {
	if _, err := os.Stat(file); errors.Is(err, fs.ErrNotExist) {
		return pin.New(nil), false, nil
	}
	text, err := diag.ReadText(file)
	if err != nil {
		return nil, true, fmt.Errorf("reading %s: %w", diag.Short(file), err)
	}
	pins, problems := pin.Parse(diag.Short(file), text)
	if problems.Err() != nil {
		problems.Add(diag.Position{File: diag.Short(file)}, "left as it is; to pin afresh, remove it or name another file with -o")
	}
	return pins, true, problems.Err()
}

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
