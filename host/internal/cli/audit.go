package cli

import (
	"crypto/sha256"
	"encoding/hex"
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
	flags.Func("since", "only from this `TIME` on: 2026-01-31, 2026-01-31T09:00:00Z, or an age such as 15m or 7d", timeFlag(&filter.Since))
	flags.Func("until", "only before this `TIME`", timeFlag(&filter.Until))
	return filter
}

func timeFlag(into *time.Time) func(string) error {
	return func(text string) error {
		if age, ok := config.ParseDuration(text); ok {
			*into = time.Now().Add(-age)
		} else if *into, ok = config.ParseMoment(text); !ok {
			return errors.New("write a date (2026-01-31), a time (2026-01-31T09:00:00Z) or an age (15m, 2h, 7d)")
		}
		return nil
	}
}

func (a *app) auditVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "verify", Short: "Check that no record was edited, removed or moved", Args: cobra.NoArgs}
	var head string
	cmd.Flags().Func("head", "a `HASH` that verify printed earlier, which must still be in the log", func(text string) error {
		hash, err := hex.DecodeString(text)
		if err != nil || len(hash) != sha256.Size {
			return errors.New("a head is the 64 hexadecimal digits that verify printed")
		}
		head = hex.EncodeToString(hash)
		return nil
	})
	cmd.RunE = func(*cobra.Command, []string) error {
		return a.readAudit(func(log *audit.Reader) error {
			count := a.countRecords(log)
			proof, err := log.Verify(head)
			count.Done()
			if err != nil {
				return err
			}
			return a.printRows(proof, proofRows(proof))
		})
	}
	return cmd
}

func proofRows(proof audit.Proof) [][]string {
	if proof.Records == 0 {
		return [][]string{{"Log", "empty"}}
	}
	rows := [][]string{
		{"Log", "intact"},
		{"Records", strconv.FormatInt(proof.Records, 10)},
		{"Segments", strconv.Itoa(proof.Segments)},
		{"Pruned segments", strconv.FormatInt(proof.Pruned, 10)},
	}
	if proof.Gaps > 0 {
		rows = append(rows, []string{"Gaps from pruning", strconv.FormatInt(proof.Gaps, 10)}, []string{"Unbroken since", proof.Unbroken.Format(time.RFC3339)})
	}
	return append(rows, []string{"Head", proof.Head})
}
