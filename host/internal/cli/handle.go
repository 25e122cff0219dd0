package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/handle"
	"github.com/toolgate-mcp/toolgate/host/internal/ops"
)

func (a *app) handleCommand() *cobra.Command {
	var grant string
	list := &cobra.Command{Use: "list", Short: "List live sandboxes and their owners", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return act(cmd.Context(), a, ops.ListHandles, grant, a.printHandles)
		}}
	list.Flags().StringVar(&grant, "grant", "", "only those of the grant `NAME`")
	return group("handle", "List and release what agents have created", list,
		&cobra.Command{Use: "release ID", Short: "Forget a sandbox and free its place", Args: cobra.ExactArgs(1), RunE: a.releaseHandle})
}

func (a *app) printHandles(handles []*handle.Handle) error {
	row := func(h *handle.Handle) []string {
		return []string{h.ID, h.Grant, h.Upstream, h.Kind, h.State, expiryCell(h.Expires.UTC()), joinPairs(h.Weights, " "), strings.Join(h.IDs, ", ")}
	}
	return a.printTable(tableOf(handles, row, "ID", "GRANT", "UPSTREAM", "KIND", "STATE", "EXPIRES", "WEIGHTS", "ANSWERS TO"))
}

func (a *app) releaseHandle(cmd *cobra.Command, args []string) error {
	return act(cmd.Context(), a, ops.ReleaseHandle, args[0], func(h *handle.Handle) error {
		return a.tell("Released %s %s of grant %q. If it is still running on the server, end it there.", h.Kind, diag.Visible(args[0]), h.Grant)
	})
}
