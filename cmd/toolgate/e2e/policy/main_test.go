// What a policy decides: rules, limits, schemas, handles, pins and approvals.
package policy_test

import (
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
