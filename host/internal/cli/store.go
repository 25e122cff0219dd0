package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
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
		s, err := store.OpenConfigured(cfg)
		if err != nil {
			return err
		}
		defer s.Close()
		return run(cmd, cfg, s, args)
	}
}
