package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/auth"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

func (a *app) grantCommand() *cobra.Command {
	return group("grant", "Create, list, rotate and revoke agents' credentials",
		a.grantCreateCommand(),
		&cobra.Command{Use: "list", Short: "List the grants", Args: cobra.NoArgs, RunE: a.withGrants(a.listGrants)},
		&cobra.Command{Use: "rotate NAME", Short: "Replace a grant's token", Args: cobra.ExactArgs(1), RunE: a.withGrants(a.rotateGrant)},
		&cobra.Command{Use: "revoke NAME", Short: "Stop a grant's token and end its streams", Args: cobra.ExactArgs(1), RunE: a.withGrants(a.revokeGrant)},
	)
}

func (a *app) withGrants(run func(context.Context, auth.Manager, []string) error) func(*cobra.Command, []string) error {
	return a.withStore(func(cmd *cobra.Command, cfg *config.Config, s *store.Store, args []string) error {
		before, _ := s.Version(cmd.Context(), auth.Space)
		err := run(cmd.Context(), auth.Manager{Store: s, Config: cfg}, args)
		after, _ := s.Version(cmd.Context(), auth.Space)
		if _, stopped := os.Stat(cfg.URLFile()); stopped == nil && after != before {
			time.Sleep(auth.Propagation) // so that a script's next command sees the change
		}
		return err
	})
}

func (a *app) listGrants(ctx context.Context, m auth.Manager, _ []string) error {
	grants, err := m.List(ctx)
	if err != nil {
		return err
	}
	var described []auth.View
	rows := [][]string{{"NAME", "STATUS", "SOURCE", "UPSTREAM", "POLICY", "EXPIRES", "LABELS"}}
	for _, g := range grants {
		described = append(described, m.View(g, ""))
		rows = append(rows, grantRow(g))
	}
	if a.json {
		return a.printJSON(described)
	}
	return a.printTable(rows)
}

func grantRow(g *auth.Grant) []string {
	source, expires := "created", "never"
	if g.Declared {
		source = "declared"
	}
	if !g.Expires.IsZero() {
		expires = g.Expires.Format(time.RFC3339)
	}
	return []string{g.Name, g.Status(), source, cmp.Or(g.Upstream, "-"), cmp.Or(g.Policy, "-"), expires, joinPairs(g.Labels, " ")}
}

func (a *app) rotateGrant(ctx context.Context, m auth.Manager, args []string) error {
	g, token, err := m.Rotate(ctx, args[0])
	if err != nil {
		return err
	}
	return errors.Join(a.recordGrantAct(ctx, m, "grant.rotate", g), a.printGrantToken("Rotated", m.View(g, token)))
}

func (a *app) recordGrantAct(ctx context.Context, m auth.Manager, action string, g *auth.Grant) error {
	return a.recordAct(ctx, m.Config, m.Store, audit.Act{Action: action, Subject: g.Name, Detail: g.Summary()})
}

// printGrantToken puts nothing but the token on stdout, so that it can be redirected.
func (a *app) printGrantToken(verb string, g auth.View) (err error) {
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

func (a *app) revokeGrant(ctx context.Context, m auth.Manager, args []string) error {
	g, err := m.Revoke(ctx, args[0])
	if err != nil {
		return err
	}
	recorded := a.recordGrantAct(ctx, m, "grant.revoke", g)
	switch {
	case a.json:
		err = a.printJSON(m.View(g, ""))
	case g.Declared:
		fmt.Fprintf(a.stderr, "Revoked grant %q. It stays revoked until 'toolgate grant rotate %s'.\n", g.Name, g.Name)
	default:
		fmt.Fprintf(a.stderr, "Revoked grant %q.\n", g.Name)
	}
	if doubt := storeDoubt(m.Config); doubt != "" {
		fmt.Fprintf(a.stderr, "Warning: %s.\n", diag.Visible(doubt))
	}
	return errors.Join(recorded, err)
}
