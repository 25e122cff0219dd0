package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson/jsonc"
	"github.com/toolgate-mcp/toolgate/policies"
)

func (a *app) presetCommand() *cobra.Command {
	return &cobra.Command{
		Use:       "preset [NAME]",
		Short:     "List the built-in policies, or print one to edit",
		Example:   "  toolgate preset modal-sandbox > policy.json",
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: policies.Names(),
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return a.printf(policies.Names(), "%s\n", strings.Join(policies.Names(), "\n"))
			}
			return a.printPreset(args[0])
		},
	}
}

// printPreset takes a name with or without its prefix.
func (a *app) printPreset(name string) error {
	text, ok := policies.Text(strings.TrimPrefix(name, config.PresetPrefix))
	if !ok {
		return fmt.Errorf("there is no preset %q; the presets are %s", name, strings.Join(policies.Names(), ", "))
	}
	return a.printf(jsonc.Read(name, text, new(diag.Problems)).Value(), "%s", text)
}
