package cli

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/toolgate-mcp/toolgate/host/internal/client/relay"
)

func (a *app) relayCommand() *cobra.Command {
	var flags connectionFlags
	cmd := &cobra.Command{
		Use:   "relay --url URL",
		Short: "Be a stdio server that relays to a gateway",
		Long: `Be a stdio MCP server that relays to a gateway, for clients that can only spawn a command.

The token comes from --token-file, else from TOOLGATE_TOKEN. No gateway.toml is read.`,
		Example: "  toolgate relay --url https://127.0.0.1:8443/mcp --token-file data/alice.token --ca-file data/ca.pem",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 { // not quoted back: it may be the token
				return usagef("relay takes no arguments; pass --url, and --token-file or TOOLGATE_TOKEN")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return a.relay(cmd.Context(), flags) },
	}
	cmd.Flags().StringVar(&flags.url, "url", "", "the gateway's `URL`")
	flags.registerFiles(cmd)
	return cmd
}

func (a *app) relay(ctx context.Context, flags connectionFlags) error {
	if flags.url == "" {
		return usagef("relay needs --url; 'toolgate connect GRANT --client stdio' prints the whole command")
	}
	if flags.tokenFile == "" && strings.TrimSpace(os.Getenv("TOOLGATE_TOKEN")) == "" {
		return usagef("relay needs a token; pass --token-file FILE or set TOOLGATE_TOKEN")
	}
	target, err := flags.resolve(a.configPath)
	if err != nil {
		return err
	}
	client, closeIdle := target.client("toolgate-relay")
	defer closeIdle()
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	return relay.Run(ctx, relay.Gateway{Client: client, Explain: target.explain}, a.stdin, a.stdout, slog.New(slog.NewTextHandler(a.stderr, nil)))
}
