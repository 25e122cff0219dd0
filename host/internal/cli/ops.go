package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/ops"
	"github.com/toolgate-mcp/toolgate/host/internal/ops/control"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

// do has the running gateway do an action or, while none answers, does it on the store itself.
func do[In, Out any](ctx context.Context, a *app, action ops.Action[In, Out], in In) (out Out, _ error) {
	var result ops.Result[Out]
	conn, err := a.dial()
	if errors.Is(err, control.ErrNoAnswer) {
		fmt.Fprintf(a.stderr, "Warning: %s. This goes to the store instead, and holds once the gateway has read it.\n", diag.Visible(err.Error()))
	}
	if errors.Is(err, errGatewayNotRunning) || errors.Is(err, control.ErrNoAnswer) {
		err = a.withService(func(s *ops.Service) (err error) {
			result, err = action.Run(ctx, s, decider(), in)
			return err
		})
	} else if err == nil {
		result, err = action.Send(conn, decider(), in)
	}
	for _, warning := range result.Warnings {
		fmt.Fprintf(a.stderr, "Warning: %s.\n", diag.Visible(warning))
	}
	return result.Value, err
}

// act is do for a command whose output is the action's result: as JSON, or as show words it.
func act[In, Out any](ctx context.Context, a *app, action ops.Action[In, Out], in In, show func(Out) error) error {
	out, err := do(ctx, a, action, in)
	if err != nil {
		return err
	} else if a.json {
		return a.printJSON(out)
	}
	return show(out)
}

// ask is do for an action that only a running gateway can do.
func ask[In, Out any](a *app, action ops.Action[In, Out], in In) (out Out, _ error) {
	conn, err := a.dial()
	if err != nil {
		return out, err
	}
	result, err := action.Send(conn, decider(), in)
	return result.Value, err
}

func (a *app) dial() (*control.Conn, error) {
	dataDir, running, err := a.findDataDir()
	if err != nil {
		return nil, err
	} else if !running {
		return nil, errGatewayNotRunning
	}
	return control.Dial(dataDir)
}

// findDataDir is the folder that the configuration names, unless the gateway that was
// started from that file runs on another.
func (a *app) findDataDir() (dataDir string, running bool, _ error) {
	named, broken := config.DataDirIn(a.configPath)
	if broken != nil { // so the name may be a guess that leads to another gateway
		named = cmp.Or(control.Locate(a.configPath, false), named)
	}
	if named != "" && control.Listening(named) {
		return named, true, nil
	}
	// Another user's word counts only where the configuration offers nothing else.
	if announced := control.Locate(a.configPath, broken != nil); announced != "" {
		return announced, true, nil
	}
	if named == "" {
		return "", false, broken
	}
	return named, store.InUse(named), nil
}

// withService opens the state that the configuration names.
func (a *app) withService(use func(*ops.Service) error) error {
	cfg, err := config.Load(a.configPath)
	if err != nil {
		return err
	}
	if err := cfg.ExpandStore(os.LookupEnv).Err(); err != nil {
		return err
	}
	loader := a.loader()
	defer loader.Close()
	service, closeService, err := loader.OpenService(cfg)
	if err != nil {
		return err
	}
	defer closeService()
	return use(service)
}

// decider is the user who runs the command.
func decider() string {
	if u, err := user.Current(); err == nil {
		return u.Username
	}
	return fmt.Sprint("uid ", os.Getuid())
}
