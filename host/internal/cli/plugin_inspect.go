package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/toolgate-mcp/toolgate/host/internal/gateway"
	"github.com/toolgate-mcp/toolgate/host/internal/plugin"
	"github.com/toolgate-mcp/toolgate/plugins"
)

func (a *app) pluginInspectCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "inspect FILE|NAME",
		Short: "Describe a module or a bundled plugin, and say whether it would load",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			read := gateway.ReadWasm
			if slices.Contains(plugins.Names(), args[0]) {
				read = plugins.Wasm
			}
			wasm, err := read(args[0])
			if err != nil {
				return err
			}
			report, err := plugin.Inspect(cmd.Context(), wasm)
			if err != nil {
				return err
			}
			return cmp.Or(a.printRows(report, reportRows(report)), failIf(!report.Loads))
		},
	}
}

func reportRows(r plugin.Report) [][]string {
	abi := "unknown"
	if r.ABI != 0 {
		abi = strconv.Itoa(r.ABI)
	}
	rows := [][]string{{"Size", fmt.Sprintf("%s (%d bytes)", humanize.IBytes(uint64(r.Size)), r.Size)}, {"SHA-256", r.SHA256}, {"ABI", abi}}
	rows = slices.Concat(rows, functionRows("Exports", r.Exports), functionRows("Imports", r.Imports))
	switch {
	case !r.Loads:
		return append(rows, []string{"Loads", "no: " + r.Problem})
	case r.NeedsConfig != "":
		return append(rows, []string{"Loads", "only with a config; without one, " + r.NeedsConfig})
	}
	return append(rows, []string{"Loads", "yes"})
}

func functionRows(heading string, functions []plugin.Function) (rows [][]string) {
	for _, f := range functions {
		rows = append(rows, []string{heading, f.Name + " " + f.Type})
		heading = ""
	}
	return rows
}
