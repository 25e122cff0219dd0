// Plugins, sound and hostile, and the presets that use them.
package plugins_test

import (
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
