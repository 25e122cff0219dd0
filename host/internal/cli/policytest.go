package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/gateway"
	"github.com/toolgate-mcp/toolgate/host/internal/policytest"
)

const testFileSuffix = ".test.json"

// testedFile is how one test file went. One with problems has no cases.
type testedFile struct {
	File     string              `json:"file"`
	Passed   bool                `json:"passed"`
	Problems []diag.Problem      `json:"problems"`
	Cases    []policytest.Result `json:"cases"`
}

func (a *app) testCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "test [PATH...]",
		Short: "Run policy test files offline",
		Long:  "Runs the named files, and the *.test.json files in the named folders. The default is the configuration's folder.",
		RunE: func(cmd *cobra.Command, paths []string) error {
			if len(paths) == 0 {
				paths = []string{filepath.Dir(a.configPath)}
			}
			files, err := findTestFiles(paths)
			if err != nil {
				return err
			}
			tested, err := a.runTestFiles(cmd.Context(), files)
			if err != nil {
				return err
			}
			return a.printTested(tested)
		},
	}
}

func findTestFiles(paths []string) (files []string, _ error) {
	for _, path := range paths {
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			files = append(files, path) // reading it will say what is wrong
			continue
		}
		entries, err := os.ReadDir(path)
		if err != nil {
			return nil, err
		}
		before := len(files)
		for _, entry := range entries {
			if name := entry.Name(); strings.HasSuffix(strings.ToLower(name), testFileSuffix) && !strings.HasPrefix(name, ".") {
				files = append(files, filepath.Join(path, name))
			}
		}
		if len(files) == before {
			return nil, fmt.Errorf("the folder %q has no *%s file, so nothing would be tested", path, testFileSuffix)
		}
	}
	return files, nil
}

func (a *app) runTestFiles(ctx context.Context, files []string) (tested []testedFile, _ error) {
	cfg, broken := optionalConfig(a.configPath)
	cfg.DataDir = "" // not even the cache of compiled plugins is touched
	loader := a.loader()
	defer loader.Close()
	set, err := loader.NewSet(cfg)
	if err != nil {
		return nil, err
	}
	progress := a.progress("Test files")
	defer progress.Done()
	for _, path := range files {
		file, err := runTestFile(ctx, set, path, broken)
		if err != nil {
			return nil, err
		}
		tested = append(tested, file)
		progress.Step()
	}
	return tested, nil
}

func runTestFile(ctx context.Context, set *gateway.Snapshot, path string, brokenConfig diag.Problems) (testedFile, error) {
	file, problems := policytest.ReadFile(path)
	if file == nil {
		return testedFile{File: path, Problems: problems}, nil
	}
	r, problems := set.Load(ctx, file.Policy, file.PolicyAt)
	if brokenConfig != nil && mayUsePlugins(r) {
		r, problems = nil, slices.Concat(brokenConfig, problems)
	}
	if r == nil {
		return testedFile{File: path, Problems: problems}, nil
	}
	cases, err := file.Run(ctx, r)
	failed := slices.ContainsFunc(cases, func(c policytest.Result) bool { return !c.Passed })
	return testedFile{File: path, Passed: !failed, Cases: cases}, err
}

func (a *app) printTested(files []testedFile) error {
	failure := failIf(slices.ContainsFunc(files, func(f testedFile) bool { return !f.Passed }))
	if a.json {
		return cmp.Or(a.printJSON(files), failure)
	}
	for _, file := range files {
		a.printTestedFile(file)
	}
	return failure
}

func (a *app) printTestedFile(file testedFile) {
	if len(file.Problems) > 0 {
		fmt.Fprintln(a.stderr, diag.Problems(file.Problems))
		fmt.Fprintf(a.stdout, "%s: not run\n", diag.Visible(file.File))
		return
	}
	failed, note := 0, ""
	for _, c := range file.Cases {
		if !c.Passed {
			failed++
			a.printFailedCase(c)
		}
		if c.SchemaSkipped {
			note = ` (schema checks were skipped: the file gives no "tools")`
		}
	}
	fmt.Fprintf(a.stdout, "%s: %d passed, %d failed%s\n", diag.Visible(file.File), len(file.Cases)-failed, failed, note)
}

func (a *app) printFailedCase(c policytest.Result) {
	const longest = 2000
	line := func(format string, args ...any) {
		fmt.Fprintln(a.stdout, diag.Visible(diag.Clip(fmt.Sprintf(format, args...), longest)))
	}
	if c.Repetition > 0 {
		c.Name += fmt.Sprintf(" (call %d)", c.Repetition)
	}
	line("%s: FAIL %s", c.Position, c.Name)
	for _, d := range c.Differences {
		line("  %-10s expected %s", d.What, d.Expected)
		line("  %-10s got      %s", "", d.Got)
	}
	if c.Verdict.Rule != "" {
		line("  %-10s %s at %s", "decided by", c.Verdict.Rule, c.RuleAt)
	}
	if c.Verdict.Reason != "" {
		line("  %-10s %s", "because", c.Verdict.Reason)
	}
}
