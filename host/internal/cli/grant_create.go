package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate-mcp/toolgate/host/internal/auth"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
)

func (a *app) grantCreateCommand() *cobra.Command {
	var (
		want    auth.Grant
		labels  []string
		expires string
	)
	cmd := &cobra.Command{
		Use:     "create NAME --upstream U",
		Short:   "Make a grant and print its token",
		Example: "  toolgate grant create ci --upstream sandbox --label team=ml --expires 30d > ci.token",
		Args:    cobra.ExactArgs(1),
		RunE: a.withGrants(func(ctx context.Context, m auth.Manager, _ []string) error {
			return a.createGrant(ctx, m, want)
		}),
	}
	cmd.PreRunE = func(_ *cobra.Command, args []string) (err error) {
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
		want.Labels, err = parseGrantLabels(labels)
		return err
	}
	cmd.Flags().StringVar(&want.Upstream, "upstream", "", "the `NAME` of the upstream that the grant reaches")
	cmd.Flags().StringVar(&want.Policy, "policy", "", "a policy `FILE`, or builtin:NAME, to use instead of the upstream's")
	cmd.Flags().StringArrayVar(&labels, "label", nil, "a `KEY=VALUE` that policies can read; may be repeated")
	cmd.Flags().StringVar(&expires, "expires", "", "`WHEN` the grant ends: 24h, 30d, 2030-01-31 or 2030-01-31T18:00:00Z")
	_ = cmd.MarkFlagRequired("upstream") // fails only for a flag that does not exist
	return cmd
}

func (a *app) createGrant(ctx context.Context, m auth.Manager, want auth.Grant) error {
	if want.Policy != "" {
		loader := a.loader()
		defer loader.Close()
		r, err := loadNamedPolicy(ctx, loader, want.Policy)
		if err != nil {
			return err
		}
		want.Policy = r.Source // not a relative path, since the gateway runs elsewhere
	}
	g, token, err := m.Create(ctx, want)
	if err != nil {
		return err
	}
	if g.Policy == "" && m.Config.Upstreams[g.Upstream].Policy == "" {
		fmt.Fprintf(a.stderr, "Warning: neither the grant nor upstream %q has a policy, so every call will be denied.\n", g.Upstream)
	}
	return errors.Join(a.recordGrantAct(ctx, m, "grant.create", g), a.printGrantToken("Created", m.View(g, token)))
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
