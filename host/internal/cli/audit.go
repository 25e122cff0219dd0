package cli

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
)

func (a *app) auditCommand() *cobra.Command {
	return group("audit", "Read and verify the decision log",
		a.auditListCommand(), a.auditShowCommand(), a.auditExportCommand(), a.auditVerifyCommand(), a.auditReplayCommand())
}

// readAudit runs a query, and fails afterwards if its answer may be incomplete.
func (a *app) readAudit(query func(*audit.Reader) error) error {
	dataDir, _, err := a.findDataDir()
	if err != nil {
		return err
	}
	reader, err := audit.OpenReader(dataDir)
	if err != nil {
		return err
	}
	defer reader.Close()
	err = query(reader)
	return errors.Join(err, damageIn(reader))
}

func damageIn(log *audit.Reader) error {
	if n := log.Damaged(); n > 0 {
		return fmt.Errorf("damaged lines in the log were passed over (%d); 'toolgate audit verify' finds the first", n)
	}
	return nil
}

func (a *app) countRecords(log *audit.Reader) *progress {
	count := a.progress("Records read")
	log.Step = count.Step
	return count
}

// auditFilter adds the flags that select decisions, and returns what they set.
func auditFilter(cmd *cobra.Command) *audit.Filter {
	filter, flags := new(audit.Filter), cmd.Flags()
	flags.StringVar(&filter.Grant, "grant", "", "only calls by the grant with this `NAME`")
	flags.StringVar(&filter.Tool, "tool", "", "only calls of the tool with this `NAME`")
	flags.Func("decision", "only `allow|deny`", func(text string) error {
		if filter.Decision = strings.ToLower(text); filter.Decision != audit.Allow && filter.Decision != audit.Deny {
			return errors.New("write allow or deny")
		}
		return nil
	})
	flags.Func("since", "only from this `TIME` on: 2026-01-31, 2026-01-31T09:00:00Z, or an age such as 15m or 7d", func(text string) (err error) {
		filter.Since, err = parseAuditTime(text, time.Now())
		return err
	})
	flags.Func("until", "only before this `TIME`", func(text string) (err error) {
		filter.Until, err = parseAuditTime(text, time.Now())
		return err
	})
	return filter
}

func parseAuditTime(text string, now time.Time) (time.Time, error) {
	if age, ok := config.ParseDuration(text); ok {
		return now.Add(-age), nil
	}
	if at, ok := config.ParseMoment(text); ok {
		return at, nil
	}
	return time.Time{}, errors.New("write a date (2026-01-31), a time (2026-01-31T09:00:00Z) or an age (15m, 2h, 7d)")
}
