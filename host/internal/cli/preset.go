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
				return a.listPresets()
			}
			return a.printPreset(args[0])
		},
	}
}

func (a *app) listPresets() error {
	if a.json {
		return a.printJSON(policies.Names())
	}
	_, err := fmt.Fprintln(a.stdout, strings.Join(policies.Names(), "\n"))
	return err
}

func (a *app) printPreset(name string) error {
	text, err := presetText(name)
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(jsonc.Read(name, text, new(diag.Problems)).Value())
	}
	_, err = a.stdout.Write(text)
	return err
}

// presetText takes a name with or without its prefix.
func presetText(name string) ([]byte, error) {
	text, ok := policies.Text(strings.TrimPrefix(name, config.PresetPrefix))
	if !ok {
		return nil, fmt.Errorf("there is no preset %q; the presets are %s", name, strings.Join(policies.Names(), ", "))
	}
	return text, nil
}
