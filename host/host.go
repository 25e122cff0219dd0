// Package host is the toolgate program. Everything but Main is internal.
package host

import (
	"os"

	"github.com/toolgate-mcp/toolgate/host/internal/cli"
)

// Main runs the command in os.Args and returns its exit status.
func Main() int { return cli.Run(os.Args[1:], os.Stdin, os.Stdout, os.Stderr) }
