package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/toolgate-mcp/toolgate/host/internal/client/connect"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/server"
)

func (a *app) serveCommand() *cobra.Command {
	var level string
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the gateway",
		Long:  "Run the gateway. SIGHUP reloads its files. SIGTERM or Ctrl-C lets running calls finish; a second one cancels them.",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			var least slog.Level
			if least.UnmarshalText([]byte(level)) != nil {
				return usagef("--log-level must be debug, info, warn or error")
			}
			return a.serve(a.logger(a.stderr, least))
		},
	}
	cmd.Flags().StringVar(&level, "log-level", "info", "the least `LEVEL` to log: debug, info, warn or error")
	return cmd
}

func (a *app) logger(w io.Writer, least slog.Level) *slog.Logger {
	options := &slog.HandlerOptions{Level: least}
	if a.json {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}

func (a *app) serve(log *slog.Logger) error {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	defer signal.Stop(signals)
	running, stop := context.WithCancel(context.Background())
	defer stop()
	forced, giveUp := context.WithCancel(context.Background())
	defer giveUp()
	go func() {
		<-signals
		stop()
		<-signals
		giveUp()
	}()
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	s, err := server.Start(running, a.configPath, currentBuild().Version, log)
	if err != nil {
		return err
	}
	a.printWelcome(s)
	go func() {
		for range hangups {
			s.Reload(running)
		}
	}()
	return s.Run(running, forced)
}

// maxWelcomedGrants keeps the welcome to one screen.
const maxWelcomedGrants = 5

// printWelcome says where the gateway is and what to try. A closed stdout is no
// reason to stop serving, so errors are ignored.
func (a *app) printWelcome(s *server.Server) {
	cfg := s.Config()
	facts := struct {
		URL        string            `json:"url"`
		AdminURL   string            `json:"admin_url,omitzero"`
		CAFile     string            `json:"ca_file,omitzero"`
		TokenFiles map[string]string `json:"token_files"`
	}{URL: s.URL + "/mcp", AdminURL: s.AdminURL, TokenFiles: map[string]string{}}
	rows := [][]string{{"URL", facts.URL}}
	if s.AdminURL != "" {
		rows = append(rows, []string{"Console", s.AdminURL + " (for a sign-in link: " + a.commandLine("console") + ")"})
	}
	if facts.CAFile = cmp.Or(connect.LocalCAFile(cfg, s.URL), connect.LocalCAFile(cfg, s.AdminURL)); facts.CAFile != "" {
		rows = append(rows, []string{"CA", diag.Short(facts.CAFile)})
	}
	for i, name := range cfg.GrantOrder {
		facts.TokenFiles[name] = cfg.Grants[name].TokenFile
		if i < maxWelcomedGrants {
			rows = append(rows, []string{"Token of " + name, diag.Short(cfg.Grants[name].TokenFile)})
		}
	}
	if a.json {
		_ = a.printJSON(facts)
		return
	}
	fmt.Fprint(a.stdout, "toolgate is serving.\n\n")
	_ = a.printTable(rows)
	if len(cfg.GrantOrder) == 0 {
		fmt.Fprintf(a.stdout, "\nMake a grant for each agent:\n\n  %s\n\n", a.commandLine("grant", "create", "NAME", "--upstream", "UPSTREAM"))
	} else if first := cfg.Grants[cfg.GrantOrder[0]]; first.Policy == "" && cfg.Upstreams[first.Upstream].Policy == "" {
		fmt.Fprintf(a.stdout, "\nGrant %s has no policy, so all its calls are denied.\n\n", first.Name)
	} else if cfg.Upstreams[first.Upstream].Builtin != "" {
		fmt.Fprintf(a.stdout, "\nIn another terminal, create a session, then see what the policy makes of two installs:\n\n  %s\n  %s\n  %s\n\n",
			a.commandLine("call", "sandbox_session", `{"action":"create","name":"demo","language":"python"}`),
			a.commandLine("call", "sandbox_install", `{"session":"demo","packages":["numpy"]}`),
			a.commandLine("call", "sandbox_install", `{"session":"demo","packages":["evil-package"]}`))
	}
}

// commandLine is a command to paste, run the way that this one was.
func (a *app) commandLine(args ...string) string {
	program := connect.ShellWord(os.Args[0])
	if strings.Contains(program, "/go-build") {
		program = "go run ./cmd/toolgate"
	}
	if a.configPath != defaultConfig {
		args = append(args, "-c", a.configPath)
	}
	for _, arg := range args {
		program += " " + connect.ShellWord(arg)
	}
	return program
}
