package cli

import (
	"context"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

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
			return a.serve(a.logger(least))
		},
	}
	cmd.Flags().StringVar(&level, "log-level", "info", "the least `LEVEL` to log: debug, info, warn or error")
	return cmd
}

func (a *app) logger(least slog.Level) *slog.Logger { return a.loggerTo(a.stderr, least) }

func (a *app) loggerTo(w io.Writer, least slog.Level) *slog.Logger {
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
