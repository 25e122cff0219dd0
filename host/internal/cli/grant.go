package cli

import (
	"cmp"
	"fmt"
	"time"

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
	grants, err := do(cmd.Context(), a, ops.ListGrants, ops.None{})
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(grants)
	}
	rows := [][]string{{"NAME", "STATUS", "SOURCE", "UPSTREAM", "POLICY", "EXPIRES", "LABELS"}}
	for _, g := range grants {
		rows = append(rows, grantRow(g))
	}
	return a.printTable(rows)
}

func grantRow(g grant.View) []string {
	source, expires := "created", "never"
	if g.Declared {
		source = "declared"
	}
	if !g.Expires.IsZero() {
		expires = g.Expires.Format(time.RFC3339)
	}
	return []string{g.Name, g.Status, source, cmp.Or(g.Upstream, "-"), cmp.Or(g.Policy, "-"), expires, joinPairs(g.Labels, " ")}
}

func (a *app) grantRotateCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "rotate NAME", Short: "Replace a grant's token", Args: cobra.ExactArgs(1)}
	reinstate := cmd.Flags().Bool("reinstate", false, "let a declared grant that was revoked work again")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		g, err := do(cmd.Context(), a, ops.RotateGrant, ops.Rotation{Name: args[0], Reinstate: *reinstate})
		if err != nil {
			return err
		}
		return a.printGrantToken("Rotated", g)
	}
	return cmd
}

// printGrantToken puts nothing but the token on stdout, so that it can be redirected.
func (a *app) printGrantToken(verb string, g grant.View) (err error) {
	switch {
	case a.json:
		err = a.printJSON(g)
	case g.Declared:
		fmt.Fprintf(a.stderr, "%s grant %q. Its token is in %s.\n", verb, g.Name, diag.Visible(g.TokenFile))
	default:
		fmt.Fprintf(a.stderr, "%s grant %q. Its token is shown only this once.\n", verb, g.Name)
		_, err = fmt.Fprintln(a.stdout, g.Token)
	}
	return err
}

func (a *app) revokeGrant(cmd *cobra.Command, args []string) error {
	switch g, err := do(cmd.Context(), a, ops.RevokeGrant, args[0]); {
	case err != nil:
		return err
	case a.json:
		return a.printJSON(g)
	case g.Declared:
		fmt.Fprintf(a.stderr, "Revoked grant %q. It stays revoked until 'toolgate grant rotate %s --reinstate'.\n", g.Name, g.Name)
	default:
		fmt.Fprintf(a.stderr, "Revoked grant %q.\n", g.Name)
	}
	return nil
}

func (a *app) purgeGrant(cmd *cobra.Command, args []string) error {
	switch purged, err := do(cmd.Context(), a, ops.PurgeGrant, args[0]); {
	case err != nil:
		return err
	case a.json:
		return a.printJSON(purged)
	case purged.Deleted:
		fmt.Fprintf(a.stderr, "Deleted the folders of grant %q.\n", purged.Grant)
	default:
		fmt.Fprintf(a.stderr, "Grant %q has no folders.\n", purged.Grant)
	}
	return nil
}
