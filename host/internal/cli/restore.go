package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolgate-mcp/toolgate/host/internal/ops"
	"github.com/toolgate-mcp/toolgate/host/internal/ops/backup"
)

func (a *app) restoreCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "restore FILE",
		Short: "Fill an empty data folder from a backup",
		Args:  cobra.ExactArgs(1),
		RunE:  a.withArchive("Restored", a.restore),
	}
}

func (a *app) restore(ctx context.Context, file, dataDir string) (*backup.Summary, error) {
	summary, err := backup.Restore(ctx, file, dataDir)
	if err != nil || !summary.Database {
		return summary, err
	}
	// The folder is marked already, so the gateway comes up frozen whatever happens here.
	working, err := do(ctx, a, ops.Verify, ops.None{})
	if err != nil {
		working = []string{"those that 'toolgate grant list' shows as active"}
	}
	fmt.Fprintf(a.stderr, "The gateway will come up frozen, since revocations made after the backup are missing. These grants would work again:\n  %s\n"+
		"Revoke those that must not, then run: %s\n", cmp.Or(strings.Join(working, "\n  "), "none"), a.commandLine("unfreeze", "--restored"))
	return summary, nil
}
