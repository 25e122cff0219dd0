package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/ops"
)

func (a *app) consoleCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "console", Short: "Print a single-use link that signs you in to the console", Args: cobra.NoArgs}
	readOnly := cmd.Flags().Bool("read-only", false, "sign in to look, without the right to change anything")
	cmd.RunE = func(*cobra.Command, []string) error {
		link, err := ask(a, ops.MakeLink, *readOnly)
		if errors.Is(err, errGatewayNotRunning) {
			if cfg, _ := config.Load(a.configPath); cfg != nil && cfg.Admin == nil {
				return fmt.Errorf("%w, after adding an [admin] table to %s for the console", err, cfg.Path)
			}
		}
		if err != nil {
			return err
		}
		if !a.json {
			fmt.Fprintf(a.stderr, "Open this link within %.0f minutes. It works once.\n", time.Until(link.Expires).Minutes())
			if link.CAFile != "" {
				fmt.Fprintf(a.stderr, "Your browser warns of the certificate until it trusts %s.\n", diag.Visible(diag.Short(link.CAFile)))
			}
		}
		return a.printf(link, "%s\n", link.URL)
	}
	return cmd
}
