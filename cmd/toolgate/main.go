// Command toolgate is a policy gateway for MCP servers.
package main

import (
	"os"

	"github.com/toolgate-mcp/toolgate/host"
)

func main() { os.Exit(host.Main()) }
