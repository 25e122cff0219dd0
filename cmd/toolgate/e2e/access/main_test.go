// Who gets in: TLS, grants, identities, OAuth, the admin API, the console and the freeze.
package access_test

import (
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
