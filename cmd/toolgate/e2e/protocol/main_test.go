// What passes between clients and servers, in every revision of MCP and with real peers.
package protocol_test

import (
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
