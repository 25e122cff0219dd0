package cli

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
	"github.com/toolgate-mcp/toolgate/host/internal/ops"
)

func (a *app) freezeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "freeze",
		Short: "Deny all calls, or those that match, and cancel those that run",
		Long: `Deny all calls, or those that match every flag, and cancel those that run. Tokens and sandboxes
stay. The freeze holds on every replica, and across restarts, until 'toolgate unfreeze'.`,
		Example: "  toolgate freeze\n  toolgate freeze --label team=ml --upstream sandbox",
		Args:    cobra.NoArgs,
	}
	scope := scopeFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return act(cmd.Context(), a, ops.Freeze, *scope, func(f *grant.Freeze) error {
			return a.tell("Froze %s. To lift it: %s", diag.Visible(f.String()), diag.Visible(a.unfreezeLine(f.Scope)))
		})
	}
	return cmd
}

func (a *app) unfreezeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "unfreeze",
		Short: "Lift the freeze that was set with the same flags or, with none, every freeze but a restored store's",
		Args:  cobra.NoArgs,
	}
	scope := scopeFlags(cmd)
	cmd.Flags().BoolVar(&scope.Restored, "restored", false, "lift the freeze of a store that was restored or lost, once you have revoked again what must not work")
	for _, other := range []string{"grant", "label", "upstream"} {
		cmd.MarkFlagsMutuallyExclusive("restored", other)
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return act(cmd.Context(), a, ops.Unfreeze, *scope, a.printUnfrozen)
	}
	return cmd
}

func (a *app) printUnfrozen(unfrozen ops.Unfrozen) error {
	for _, f := range unfrozen.Lifted {
		fmt.Fprintf(a.stderr, "Lifted the freeze of %s.\n", diag.Visible(f.String()))
	}
	for _, f := range unfrozen.Remaining {
		fmt.Fprintf(a.stderr, "Still frozen: %s\n", diag.Visible(a.describeFreeze(f)))
	}
	if len(unfrozen.Lifted)+len(unfrozen.Remaining) == 0 {
		fmt.Fprintln(a.stderr, "Nothing is frozen.")
	}
	return nil
}

// scopeFlags refuses an empty value, since an unset shell variable must not widen a scope.
func scopeFlags(cmd *cobra.Command) *grant.Scope {
	scope := new(grant.Scope)
	once := func(into *string) func(string) error {
		return func(value string) error {
			if value == "" || *into != "" {
				return errors.New("give it once, with a name")
			}
			*into = value
			return nil
		}
	}
	cmd.Flags().Func("grant", "only the calls of the grant `NAME`, or of an identity provider's subject, as in okta:alice", once(&scope.Grant))
	cmd.Flags().Func("upstream", "only the calls to the upstream `NAME`", once(&scope.Upstream))
	labels := cmd.Flags().StringArray("label", nil, "only the calls of grants with the label `KEY=VALUE`; may be repeated")
	cmd.PreRunE = func(*cobra.Command, []string) (err error) {
		scope.Labels, err = parseGrantLabels(*labels)
		return err
	}
	return scope
}

func (a *app) describeFreeze(f *grant.Freeze) string {
	cause := "by " + f.By
	if f.Reason != "" {
		cause = "because " + f.Reason
	}
	return fmt.Sprintf("%s, since %s, %s; to lift it: %s", f.Scope, f.Since.UTC().Format(time.RFC3339), cause, a.unfreezeLine(f.Scope))
}

func (a *app) unfreezeLine(scope grant.Scope) string {
	args := []string{"unfreeze"}
	if scope.Restored {
		args = append(args, "--restored")
	}
	if scope.Grant != "" {
		args = append(args, "--grant", scope.Grant)
	}
	for _, key := range slices.Sorted(maps.Keys(scope.Labels)) {
		args = append(args, "--label", key+"="+scope.Labels[key])
	}
	if scope.Upstream != "" {
		args = append(args, "--upstream", scope.Upstream)
	}
	return a.commandLine(args...)
}
