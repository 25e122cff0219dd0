package cli

import (
	"github.com/spf13/cobra"

	"github.com/toolgate-mcp/toolgate/host/internal/backup"
)

func (a *app) restoreCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "restore FILE",
		Short: "Fill an empty data folder from a backup",
		Args:  cobra.ExactArgs(1),
		RunE:  a.withArchive("Restored", backup.Restore),
	}
}
