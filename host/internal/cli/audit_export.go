package cli

import (
	"bufio"
	"cmp"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
)

func (a *app) auditExportCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "export", Short: "Print every decision as JSON Lines, oldest first", Args: cobra.NoArgs}
	filter := auditFilter(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		return a.readAudit(func(log *audit.Reader) error {
			out := bufio.NewWriterSize(a.stdout, 64<<10)
			lines := jsontext.NewEncoder(out)
			err := log.Each(*filter, func(d *audit.Decision) error {
				return json.MarshalEncode(lines, d, json.Deterministic(true))
			})
			return cmp.Or(err, out.Flush())
		})
	}
	return cmd
}
