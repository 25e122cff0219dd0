package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/disk"
	"github.com/toolgate-mcp/toolgate/host/internal/policy/risk"
)

func (a *app) scanCommand() *cobra.Command {
	var source serverSource
	var output string
	cmd := &cobra.Command{
		Use:   "scan [flags] (-- COMMAND… | --url URL | --upstream NAME)",
		Short: "Rate the risk of a server's tools and recommend a policy",
		RunE: func(cmd *cobra.Command, args []string) error {
			_, definitions, err := a.sourceTools(cmd, &source, args)
			if err != nil {
				return err
			}
			report := risk.Rate(definitions)
			if err := a.printRatings(report); err != nil || output == "" {
				return err
			}
			return a.saveRecommended(output, report)
		},
	}
	source.addFlags(cmd)
	cmd.Flags().StringVar(&source.upstream, "upstream", "", "the `NAME` of an upstream in the configuration")
	cmd.Flags().StringVarP(&output, "output", "o", "", "write the recommended policy to a new `FILE`")
	return cmd
}

func (a *app) printRatings(report risk.Report) error {
	if a.json {
		return a.printJSON(report)
	}
	rows := [][]string{{"TOOL", "CATEGORY", "RISK", "RULE", "WHY"}}
	unsure, known := 0, 0
	for _, tool := range report.Tools {
		category := tool.Category
		if tool.Unsure {
			category += "?"
			unsure++
		}
		if tool.Known {
			known++
		}
		rows = append(rows, []string{diag.Clip(tool.Tool, 64), category, tool.Risk, tool.Advice(), tool.Why})
	}
	if err := a.printTable(rows); err != nil {
		return err
	}
	summary := fmt.Sprintf("\nTools: %d.", len(report.Tools))
	if unsure > 0 {
		summary += fmt.Sprintf(" Unsure (?), and so given the stricter category: %d.", unsure)
	}
	if report.Preset != "" {
		summary += fmt.Sprintf("\nThis is a known server: %d of these ratings come from the data of its preset, builtin:%s.", known, report.Preset)
	}
	_, err := fmt.Fprintln(a.stdout, summary)
	return err
}

func (a *app) saveRecommended(path string, report risk.Report) error {
	err := disk.Create(path, bytes.NewReader(report.Policy()), 0o644)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s already exists and was left as it is; give -o another name", path)
	}
	if err != nil {
		return err
	}
	return a.tell("Wrote %s. Review it before use.", diag.Visible(path))
}
