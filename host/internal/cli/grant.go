package cli

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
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

func (a *app) grantCreateCommand() *cobra.Command {
	var (
		want    ops.NewGrant
		labels  []string
		expires string
	)
	cmd := &cobra.Command{
		Use:     "create NAME --upstream U",
		Short:   "Make a grant and print its token",
		Example: "  toolgate grant create ci --upstream sandbox --label team=ml --expires 30d > ci.token",
		Args:    cobra.ExactArgs(1),
	}
	cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		want.Name = args[0]
		// An unset shell variable must not make a grant wider than was meant.
		if cmd.Flags().Changed("policy") && want.Policy == "" {
			return usagef("--policy is empty; name a file, or leave the flag out for the upstream's policy")
		}
		if cmd.Flags().Changed("expires") {
			if want.Expires, err = parseGrantExpiry(expires, time.Now()); err != nil {
				return err
			}
		}
		if want.Labels, err = parseGrantLabels(labels); err != nil {
			return err
		}
		if want.Policy != "" {
			if want.Policy, err = checkedSource(want.Policy); err != nil { // not a relative path, since the gateway runs elsewhere
				return err
			}
		}
		return act(cmd.Context(), a, ops.CreateGrant, want, a.tokenPrinter("Created"))
	}
	cmd.Flags().StringVar(&want.Upstream, "upstream", "", "the `NAME` of the upstream that the grant reaches")
	cmd.Flags().StringVar(&want.Policy, "policy", "", "a policy `FILE`, or builtin:NAME, to use instead of the upstream's")
	cmd.Flags().StringArrayVar(&labels, "label", nil, "a `KEY=VALUE` that policies can read; may be repeated")
	cmd.Flags().StringVar(&expires, "expires", "", "`WHEN` the grant ends: 24h, 30d, 2030-01-31 or 2030-01-31T18:00:00Z")
	_ = cmd.MarkFlagRequired("upstream") // fails only for a flag that does not exist
	return cmd
}

func parseGrantLabels(pairs []string) (map[string]string, error) {
	labels := map[string]string{}
	for _, pair := range pairs {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, usagef("--label %q must be KEY=VALUE", pair)
		}
		if _, repeated := labels[key]; repeated {
			return nil, usagef("--label %q is given twice", key)
		}
		labels[key] = value
	}
	return labels, nil
}

func parseGrantExpiry(text string, now time.Time) (time.Time, error) {
	if moment, ok := config.ParseMoment(text); ok {
		return moment, nil
	}
	duration, ok := config.ParseDuration(text)
	if !ok || duration == 0 {
		return time.Time{}, usagef("--expires %q must be a duration such as 24h or 30d, or a date such as 2030-01-31 or 2030-01-31T18:00:00Z", text)
	}
	return now.Add(duration).UTC().Truncate(time.Millisecond), nil
}
