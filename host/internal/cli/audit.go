package cli

import (
	"errors"
	"fmt"
	"strconv"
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
	cfg, err := config.Load(a.configPath)
	if err != nil {
		return err
	}
	reader, err := audit.OpenReader(cfg.DataDir)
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

// parseAuditTime takes a time without a zone as UTC, in which the log is shown.
func parseAuditTime(text string, now time.Time) (time.Time, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	if age, err := time.ParseDuration(text); err == nil && age >= 0 {
		return now.Add(-age), nil
	}
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		if days, err := strconv.ParseUint(number, 10, 16); err == nil {
			return now.UTC().AddDate(0, 0, -int(days)), nil
		}
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if at, err := time.Parse(layout, strings.Replace(strings.ToUpper(text), " ", "T", 1)); err == nil {
			return at, nil
		}
	}
	return time.Time{}, errors.New("write a date (2026-01-31), a time (2026-01-31T09:00:00Z) or an age (15m, 2h, 7d)")
}
