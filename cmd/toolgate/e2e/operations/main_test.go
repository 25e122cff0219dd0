// Running a gateway: the audit log, reloads, backups, replicas and a lost store.
package operations_test

import (
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
