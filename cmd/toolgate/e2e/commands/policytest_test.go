package commands_test

import (
	"path/filepath"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
	"github.com/toolgate-mcp/toolgate/policies"
)

func TestEveryPresetPassesItsTestFile(t *testing.T) {
	t.Parallel()
	folder, err := filepath.Abs(harness.Repository + "/policies")
	assert.Must(t, err)
	out := harness.Prepare(t, harness.Setup{}).Run("test", folder).Exits(0).Stdout
	for _, name := range policies.Names() {
		assert.Contains(t, harness.ReadFile(t, folder, name+".test.json"), "builtin:"+name)
		assert.Contains(t, out, name+".test.json: ")
	}
	assert.Lacks(t, out, "skipped")
}
