package cli

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/gateway"
	"github.com/toolgate-mcp/toolgate/host/internal/plugin"
	"github.com/toolgate-mcp/toolgate/host/internal/plugindev"
)

// moduleFile is a plugin's module on disk.
type moduleFile struct {
	File   string `json:"file"`
	Size   int    `json:"size"`
	SHA256 string `json:"sha256"`
	Built  bool   `json:"built"` // just now, from its source
	wasm   []byte
}

func readModuleIn(dir string, built bool) (moduleFile, error) {
	file := filepath.Join(dir, plugindev.ModuleFile)
	wasm, err := gateway.ReadWasm(file)
	return moduleFile{file, len(wasm), fmt.Sprintf("%x", sha256.Sum256(wasm)), built, wasm}, err
}

func (m moduleFile) String() string {
	verb := "Built"
	if !m.Built {
		verb = "Not rebuilt, since the folder has no Go or Rust source:"
	}
	return fmt.Sprintf("%s %s, %s\nsha256 %s", verb, diag.Visible(m.File), humanize.IBytes(uint64(m.Size)), m.SHA256)
}

func folderArgument(args []string) string {
	if len(args) == 0 {
		return "."
	}
	return args[0]
}

func (a *app) pluginBuildCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "build [DIR]",
		Short: "Compile a Go or Rust plugin to DIR/plugin.wasm",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir := folderArgument(args)
			if err := plugindev.Build(cmd.Context(), dir, a.stderr); err != nil {
				return err
			}
			module, err := readModuleIn(dir, true)
			if err != nil {
				return err
			}
			return a.printf(module, "%s\n", module)
		},
	}
}

func (a *app) pluginTestCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "test [DIR]",
		Short: "Build a plugin and run DIR/cases.jsonc against it",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir := folderArgument(args)
			cases, err := plugindev.ReadCases(filepath.Join(dir, plugindev.CasesFile))
			if errors.Is(err, os.ErrNotExist) {
				return fmt.Errorf("%s has no %s, so nothing would be tested; toolgate plugin new writes an example", dir, plugindev.CasesFile)
			} else if err != nil {
				return err
			}
			err = plugindev.Build(cmd.Context(), dir, a.stderr)
			if err != nil && !errors.Is(err, plugindev.ErrNoSource) {
				return err
			}
			module, err := readModuleIn(dir, err == nil)
			if err != nil {
				return err
			}
			outcomes, err := plugindev.Run(cmd.Context(), plugin.Spec{Name: pluginName(dir), Wasm: module.wasm}, cases, a.stderr)
			if err != nil {
				return err
			}
			return a.reportCases(module, outcomes)
		},
	}
}

func (a *app) reportCases(module moduleFile, outcomes []plugindev.Outcome) (err error) {
	failed := 0
	for _, outcome := range outcomes {
		if !outcome.Passed {
			failed++
		}
	}
	if a.json {
		err = a.printJSON(map[string]any{"module": module, "cases": outcomes, "passed": len(outcomes) - failed, "failed": failed})
	} else {
		fmt.Fprintf(a.stdout, "%s\n\n", module)
		for _, outcome := range outcomes {
			a.printOutcome(outcome)
		}
		_, err = fmt.Fprintf(a.stdout, "\n%d passed, %d failed\n", len(outcomes)-failed, failed)
	}
	return cmp.Or(err, failIf(failed > 0))
}

func (a *app) printOutcome(o plugindev.Outcome) {
	took := "-"
	if o.Got != nil {
		took = fmt.Sprintf("%.0f µs", o.Microseconds)
	}
	if o.Passed {
		fmt.Fprintf(a.stdout, "ok   %9s  %s\n", took, diag.Visible(o.Name))
		return
	}
	fmt.Fprintf(a.stdout, "FAIL %9s  %s (%s)\n", took, diag.Visible(o.Name), diag.Visible(fmt.Sprint(o.Position)))
	for _, difference := range o.Differences {
		fmt.Fprintf(a.stdout, "%16s%s\n", "", diag.Visible(difference))
	}
}
