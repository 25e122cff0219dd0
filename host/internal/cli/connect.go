package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolgate-mcp/toolgate/host/internal/client/connect"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/ops"
)

func (a *app) connectCommand() *cobra.Command {
	var flags connectionFlags
	var client string
	choices := strings.Join(connect.Clients(), ", ")
	cmd := &cobra.Command{
		Use:   "connect GRANT --client NAME",
		Short: "Print the configuration for an MCP client",
		Long: `Print the configuration with which an MCP client uses a grant. It refers to the token, and
never contains it. Where it goes, and how to supply the token and trust the CA, is on stderr.`,
		Example: "  toolgate connect alice --client claude-code > .mcp.json",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || client == "" {
				return usagef("connect needs a grant and a client, as in: toolgate connect alice --client cursor\nThe clients are %s.", choices)
			}
			return connect.CheckClient(client)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, err := config.Load(a.configPath)
			if err != nil {
				return err
			}
			grant, err := a.grantToConnect(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			u, err := flags.clientURL(cfg)
			if err != nil {
				return err
			}
			target, err := connect.NewTarget(cfg, u, grant.Name, grant.Upstream, connect.Files{Token: cmp.Or(flags.tokenFile, grant.TokenFile), CA: flags.caFile})
			if err != nil {
				return err
			}
			recipe, err := connect.For(client, target)
			if err != nil {
				return err
			}
			a.warnOfConnecting(grant, target, recipe)
			return a.printRecipe(recipe)
		},
	}
	cmd.Flags().StringVar(&client, "client", "", "the client's `NAME`: "+choices)
	cmd.Flags().StringVar(&flags.url, "url", "", "the `URL` at which the client reaches the gateway")
	cmd.Flags().StringVar(&flags.tokenFile, "token-file", "", "the `FILE` in which the client finds the token")
	cmd.Flags().StringVar(&flags.caFile, "ca-file", "", "the `FILE` in which the client finds the CA's certificate")
	_ = cmd.RegisterFlagCompletionFunc("client", cobra.FixedCompletions(connect.Clients(), cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	return cmd
}

func (a *app) grantToConnect(ctx context.Context, name string) (none grant.View, _ error) {
	grants, err := do(ctx, a, ops.ListGrants, ops.None{})
	if err != nil {
		return none, err
	}
	var names []string
	for _, g := range grants {
		if g.Name == name {
			return g, nil
		}
		names = append(names, g.Name)
	}
	if len(names) == 0 {
		return none, errors.New("there are no grants; make one with 'toolgate grant create'")
	}
	// The name is not quoted back: it may be the token.
	return none, fmt.Errorf("there is no such grant; did you mean %q? 'toolgate grant list' shows them all", diag.Nearest(name, names))
}

func (f *connectionFlags) clientURL(cfg *config.Config) (*url.URL, error) {
	if f.url != "" {
		return parseGatewayURL(f.url)
	}
	listening := cfg.Listen
	if strings.HasSuffix(listening, ":0") { // only the running gateway knows the port
		if u, address, err := locateGateway(cfg); err == nil {
			listening = cmp.Or(address, u.Host)
		}
	}
	return connect.URL(cfg, listening)
}

func (a *app) warnOfConnecting(grant grant.View, t connect.Target, recipe connect.Recipe) {
	if status := grant.Status; status == "revoked" || status == "expired" {
		fmt.Fprintf(a.stderr, "Warning: grant %q is %s, so the gateway will refuse its token.\n", grant.Name, status)
	}
	if _, err := os.Stat(t.CAFile); t.CAFile != "" && err != nil {
		fmt.Fprintf(a.stderr, "Warning: %s is not there. 'toolgate serve' creates the local CA and declared grants' tokens.\n", diag.Visible(t.CAFile))
	}
	if recipe.Client == "stdio" && strings.Contains(t.Program, "/go-build") {
		fmt.Fprintln(a.stderr, "Warning: this names a temporary binary from 'go run'. Install toolgate, and run this again.")
	}
}

func (a *app) printRecipe(recipe connect.Recipe) error {
	if a.json {
		return a.printJSON(recipe)
	}
	if _, err := io.WriteString(a.stdout, recipe.Config); err != nil {
		return err
	}
	for _, note := range [][2]string{{"Where", recipe.Where}, {"Token", recipe.Token}, {"Trust", recipe.Trust}} {
		fmt.Fprintf(a.stderr, "\n%s\n", note[0])
		for line := range strings.SplitSeq(note[1], "\n") {
			fmt.Fprintf(a.stderr, "  %s\n", diag.Visible(line))
		}
	}
	return nil
}
