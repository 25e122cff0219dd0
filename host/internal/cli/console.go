package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate-mcp/toolgate/host/internal/admin"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/server"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

func (a *app) consoleCommand() *cobra.Command {
	var readOnly bool
	cmd := &cobra.Command{
		Use:   "console",
		Short: "Print a single-use link that signs you in to the console",
		Args:  cobra.NoArgs,
		RunE: a.withStore(func(cmd *cobra.Command, cfg *config.Config, s *store.Store, _ []string) error {
			url, err := locateAdmin(cfg)
			if err != nil {
				return err
			}
			now := time.Now()
			link, err := admin.NewLink(cmd.Context(), s, url, decider(), readOnly, now)
			if err != nil {
				return err
			}
			return a.printLink(cfg, link, now.Add(admin.LinkLifetime))
		}),
	}
	cmd.Flags().BoolVar(&readOnly, "read-only", false, "sign in to look, without the right to change anything")
	return cmd
}

func locateAdmin(cfg *config.Config) (string, error) {
	if cfg.Admin == nil {
		return "", fmt.Errorf("the console is off; add an [admin] table to %s and restart the gateway", cfg.Path)
	}
	if status, err := server.ReadStatus(cfg); err != nil {
		return "", err
	} else if !status.Running {
		return "", errGatewayNotRunning
	}
	url, err := os.ReadFile(cfg.AdminURLFile())
	if errors.Is(err, os.ErrNotExist) {
		return "", errors.New("the gateway was started without [admin]; restart it")
	}
	return strings.TrimSpace(string(url)), err
}

func (a *app) printLink(cfg *config.Config, link string, expires time.Time) error {
	if a.json {
		return a.printJSON(map[string]any{"url": link, "expires": expires.UTC().Truncate(time.Second)})
	}
	fmt.Fprintf(a.stderr, "Open this link within %.0f minutes. It works once.\n", admin.LinkLifetime.Minutes())
	if caFile := localCAFile(cfg, link); caFile != "" {
		fmt.Fprintf(a.stderr, "Your browser warns of the certificate until it trusts %s.\n", diag.Visible(diag.Short(caFile)))
	}
	_, err := fmt.Fprintln(a.stdout, link)
	return err
}
