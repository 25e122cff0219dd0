package cli

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
)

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
