package cli

import (
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/toolgate-mcp/toolgate/host/internal/backup"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/server"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

// withStore is a command that works on the gateway's store, whether or not the gateway runs.
func (a *app) withStore(run func(*cobra.Command, *config.Config, *store.Store, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		cfg, err := config.Load(a.configPath)
		if err != nil {
			return err
		}
		if err := cfg.ExpandStore(os.LookupEnv).Err(); err != nil {
			return err
		}
		s, err := openStore(cfg)
		if err != nil {
			return err
		}
		defer s.Close()
		return run(cmd, cfg, s, args)
	}
}

// openStore refuses a store in which a change would be lost, or go unseen by the gateway.
func openStore(cfg *config.Config) (*store.Store, error) {
	if err := backup.CheckRestored(cfg.DataDir); err != nil {
		return nil, err
	}
	status, _ := server.ReadStatus(cfg) // a bad status file must not hold up a revocation
	if status.Reload != nil && slices.Contains(status.Reload.NeedsRestart, "store") {
		return nil, fmt.Errorf("the running gateway does not use the store that %s now names; restart it, or undo the change to [store]", cfg.Path)
	}
	return store.OpenConfigured(cfg)
}

// storeDoubt is why a running gateway may be using another store than cfg's, or "".
func storeDoubt(cfg *config.Config) string {
	switch status, err := server.ReadStatus(cfg); {
	case err != nil:
		return err.Error()
	case !status.Running && cfg.Store == nil:
		return fmt.Sprintf("no gateway is running on %s; one that started with another data_dir still takes the token", diag.Short(cfg.DataDir))
	case status.Reload != nil && status.Reload.Error != "":
		return "the gateway's last reload failed; if it started with another [store], it still takes the token"
	}
	return ""
}
