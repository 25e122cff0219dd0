package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/ops"
)

func (a *app) grantCommand() *cobra.Command {
	return group("grant", "Create, list, rotate and revoke agents' credentials",
		a.grantCreateCommand(),
		&cobra.Command{Use: "list", Short: "List the grants", Args: cobra.NoArgs, RunE: a.listGrants},
		a.grantRotateCommand(),
		&cobra.Command{Use: "revoke NAME", Short: "Stop a grant's token and end its streams", Args: cobra.ExactArgs(1), RunE: a.revokeGrant},
		&cobra.Command{Use: "purge NAME", Short: "Delete the folders in which a grant's servers keep their files", Args: cobra.ExactArgs(1), RunE: a.purgeGrant},
	)
}

func (a *app) listGrants(cmd *cobra.Command, _ []string) error {
	return act(cmd.Context(), a, ops.ListGrants, ops.None{}, func(grants []grant.View) error {
		return a.printTable(tableOf(grants, grantRow, "NAME", "STATUS", "SOURCE", "UPSTREAM", "POLICY", "EXPIRES", "LABELS"))
	})
}

func grantRow(g grant.View) []string {
	source := "created"
	if g.Declared {
		source = "declared"
	}
	return []string{g.Name, g.Status, source, cmp.Or(g.Upstream, "-"), cmp.Or(g.Policy, "-"), expiryCell(g.Expires), joinPairs(g.Labels, " ")}
}

func (a *app) grantRotateCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "rotate NAME", Short: "Replace a grant's token", Args: cobra.ExactArgs(1)}
	reinstate := cmd.Flags().Bool("reinstate", false, "let a declared grant that was revoked work again")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return act(cmd.Context(), a, ops.RotateGrant, ops.Rotation{Name: args[0], Reinstate: *reinstate}, a.tokenPrinter("Rotated"))
	}
	return cmd
}

// tokenPrinter puts nothing but the token on stdout, so that it can be redirected.
func (a *app) tokenPrinter(verb string) func(grant.View) error {
	return func(g grant.View) error {
		if g.Declared {
			return a.tell("%s grant %q. Its token is in %s.", verb, g.Name, diag.Visible(g.TokenFile))
		}
		fmt.Fprintf(a.stderr, "%s grant %q. Its token is shown only this once.\n", verb, g.Name)
		_, err := fmt.Fprintln(a.stdout, g.Token)
		return err
	}
}

func (a *app) revokeGrant(cmd *cobra.Command, args []string) error {
	return act(cmd.Context(), a, ops.RevokeGrant, args[0], func(g grant.View) error {
		if g.Declared {
			return a.tell("Revoked grant %q. It stays revoked until 'toolgate grant rotate %s --reinstate'.", g.Name, g.Name)
		}
		return a.tell("Revoked grant %q.", g.Name)
	})
}

func (a *app) purgeGrant(cmd *cobra.Command, args []string) error {
	return act(cmd.Context(), a, ops.PurgeGrant, args[0], func(purged ops.Purged) error {
		if purged.Deleted {
			return a.tell("Deleted the folders of grant %q.", purged.Grant)
		}
		return a.tell("Grant %q has no folders.", purged.Grant)
	})
}
