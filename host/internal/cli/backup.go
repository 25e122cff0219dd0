package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/ops"
	"github.com/toolgate-mcp/toolgate/host/internal/ops/backup"
)

func (a *app) backupCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy the data folder to a new archive, whether or not the gateway runs",
		Args:  cobra.ExactArgs(1),
		RunE: a.withArchive("Backed up", func(ctx context.Context, file, dataDir string) (*backup.Summary, error) {
			summary, err := backup.Create(ctx, dataDir, file)
			if err == nil {
				fmt.Fprintf(a.stderr, "toolgate: %s holds tokens and keys; move it to where the gateway's user, and so its servers, cannot read it\n", diag.Visible(file))
			}
			return summary, err
		}),
	}
}

// withArchive runs a copy, which clears up after itself if it is interrupted.
func (a *app) withArchive(done string, run func(ctx context.Context, file, dataDir string) (*backup.Summary, error)) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		cfg, err := config.Load(a.configPath)
		if err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		summary, err := run(ctx, args[0], cfg.DataDir)
		if err != nil {
			return err
		}
		for _, name := range summary.LeftOut {
			fmt.Fprintf(a.stderr, "toolgate: left out %s, which is a link, a special file, or could not be copied whole\n", diag.Visible(name))
		}
		if cfg.Store != nil {
			fmt.Fprintln(a.stderr, "toolgate: with [store] url, grants, counters, handles and approvals are in Redis and not in the archive; back Redis up by itself")
		}
		return a.printf(summary, "%s %d files of %s (%d bytes).\n", done, summary.Files, diag.Visible(diag.Short(cfg.DataDir)), summary.Bytes)
	}
}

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
