package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/handle"
	"github.com/toolgate-mcp/toolgate/host/internal/ops"
)

func (a *app) handleCommand() *cobra.Command {
	var grant string
	list := &cobra.Command{Use: "list", Short: "List live sandboxes and their owners", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			handles, err := do(cmd.Context(), a, ops.ListHandles, grant)
			if err != nil {
				return err
			}
			return a.printHandles(handles)
		}}
	list.Flags().StringVar(&grant, "grant", "", "only those of the grant `NAME`")
	return group("handle", "List and release what agents have created", list,
		&cobra.Command{Use: "release ID", Short: "Forget a sandbox and free its place", Args: cobra.ExactArgs(1), RunE: a.releaseHandle})
}

func (a *app) printHandles(handles []*handle.Handle) error {
	if a.json {
		return a.printJSON(handles)
	}
	rows := [][]string{{"ID", "GRANT", "UPSTREAM", "KIND", "STATE", "EXPIRES", "WEIGHTS", "ANSWERS TO"}}
	for _, h := range handles {
		expires := "never"
		if !h.Expires.IsZero() {
			expires = h.Expires.UTC().Format(time.RFC3339)
		}
		rows = append(rows, []string{h.ID, h.Grant, h.Upstream, h.Kind, h.State, expires, joinPairs(h.Weights, " "), strings.Join(h.IDs, ", ")})
	}
	return a.printTable(rows)
}

func (a *app) releaseHandle(cmd *cobra.Command, args []string) error {
	h, err := do(cmd.Context(), a, ops.ReleaseHandle, args[0])
	if err != nil {
		return err
	} else if a.json {
		return a.printJSON(h)
	}
	fmt.Fprintf(a.stderr, "Released %s %s of grant %q. If it is still running on the server, end it there.\n", h.Kind, diag.Visible(args[0]), h.Grant)
	return nil
}
