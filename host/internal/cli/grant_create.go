package cli

import (
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/ops"
)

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
