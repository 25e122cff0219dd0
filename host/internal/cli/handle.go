package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/auth"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/handle"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

func (a *app) handleCommand() *cobra.Command {
	var grant string
	list := &cobra.Command{Use: "list", Short: "List live sandboxes and their owners", Args: cobra.NoArgs,
		RunE: a.withStore(func(cmd *cobra.Command, cfg *config.Config, s *store.Store, _ []string) error {
			handles, err := (&handle.Registry{Store: s, Now: time.Now}).List(cmd.Context())
			if err != nil {
				return err
			}
			handles = slices.DeleteFunc(handles, func(h *handle.Handle) bool { return grant != "" && h.Grant != grant })
			if grant != "" && len(handles) == 0 { // a grant that is gone may still own some
				if err := requireGrant(cmd.Context(), auth.Manager{Store: s, Config: cfg}, grant); err != nil {
					return err
				}
			}
			return a.printHandles(handles)
		})}
	list.Flags().StringVar(&grant, "grant", "", "only those of the grant `NAME`")
	return group("handle", "List and release what agents have created", list,
		&cobra.Command{Use: "release ID", Short: "Forget a sandbox and free its place", Args: cobra.ExactArgs(1), RunE: a.withStore(a.releaseHandle)})
}

func requireGrant(ctx context.Context, m auth.Manager, name string) error {
	grants, err := m.List(ctx)
	if err != nil || slices.ContainsFunc(grants, func(g *auth.Grant) bool { return g.Name == name }) {
		return err
	}
	return fmt.Errorf("there is no grant %q; 'toolgate grant list' names them", name)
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

func (a *app) releaseHandle(cmd *cobra.Command, cfg *config.Config, s *store.Store, args []string) error {
	h, err := (&handle.Registry{Store: s, Now: time.Now}).Release(cmd.Context(), args[0])
	if err != nil {
		return err
	}
	act := audit.Act{Action: "handle.release", Subject: h.ID, Detail: fmt.Sprintf("%s of grant %s on upstream %s", h.Kind, h.Grant, h.Upstream)}
	recorded := a.recordAct(cmd.Context(), cfg, s, act)
	if a.json {
		err = a.printJSON(h)
	} else {
		fmt.Fprintf(a.stderr, "Released %s %s of grant %q. If it is still running on the server, end it there.\n", h.Kind, diag.Visible(args[0]), h.Grant)
	}
	return errors.Join(recorded, err)
}
