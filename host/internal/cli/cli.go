// Package cli is the command line: a file per command, with its flags, output
// and exit status.
package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
)

const defaultConfig = "gateway.toml"

// app is what every command shares.
type app struct {
	configPath string
	json       bool
	stdin      io.Reader
	stdout     io.Writer
	stderr     io.Writer
}

// usageError is a mistake in the command line, which exits with 2.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// errReported fails a command that has already said why.
var errReported = errors.New("reported")

func failIf(failed bool) error {
	if failed {
		return errReported
	}
	return nil
}

// Run runs a command line and returns its exit status.
func Run(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdin: stdin, stdout: stdout, stderr: stderr}
	root := a.root()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	addBuiltins(root)
	started := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		started = err == nil
		return err
	}
	cmd, err := root.ExecuteC()
	switch {
	case err == nil:
		return 0
	case !started || errors.As(err, new(usageError)):
		a.complain(err)
		fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
		return 2
	case !errors.Is(err, errReported):
		a.complain(err)
	}
	return 1
}

func (a *app) complain(err error) {
	if problems, ok := errors.AsType[diag.Problems](err); ok {
		fmt.Fprintln(a.stderr, problems)
		return
	}
	prefix := "toolgate: "
	for line := range strings.SplitSeq(strings.TrimSpace(err.Error()), "\n") {
		fmt.Fprintln(a.stderr, prefix+diag.Visible(strings.ReplaceAll(line, "\t", "  ")))
		prefix = "  "
	}
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:           "toolgate",
		Short:         "A policy gateway between AI agents and MCP servers",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().StringVarP(&a.configPath, "config", "c", defaultConfig, "the configuration `FILE`")
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print data as JSON")
	root.AddCommand(
		a.serveCommand(),
		a.initCommand(),
		a.checkCommand(),
		a.testCommand(),
		a.scanCommand(),
		a.statusCommand(),
		a.freezeCommand(),
		a.unfreezeCommand(),
		a.presetCommand(),
		a.callCommand(),
		a.connectCommand(),
		a.relayCommand(),
		a.versionCommand(),
		a.auditCommand(),
		a.grantCommand(),
		a.approvalCommand(),
		a.handleCommand(),
		a.pluginCommand(),
		a.pinCommand(),
		a.consoleCommand(),
		a.backupCommand(),
		a.restoreCommand(),
	)
	return root
}

// addBuiltins adds cobra's own commands, which would answer a wrong argument with help and success.
// Completion keeps the output that root has now.
func addBuiltins(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "completion":
			cmd.Args, cmd.RunE = nil, needSubcommand
		case "help":
			cmd.Args = func(_ *cobra.Command, args []string) error {
				_, _, err := root.Find(args)
				return err
			}
		}
	}
}

// group is a command that only holds others, and so is wrong usage by itself.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, RunE: needSubcommand}
	cmd.AddCommand(commands...)
	return cmd
}

func needSubcommand(cmd *cobra.Command, args []string) error {
	var names []string
	for _, sub := range cmd.Commands() {
		names = append(names, sub.Name())
	}
	if len(args) > 0 {
		return usagef("unknown command %q; did you mean %q?", args[0], diag.Nearest(args[0], names))
	}
	return usagef("%s needs one of: %s", cmd.Name(), strings.Join(names, ", "))
}
