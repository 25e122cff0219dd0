// How servers are started, confined and ended, and what happens when they fail.
package upstreams_test

import (
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
