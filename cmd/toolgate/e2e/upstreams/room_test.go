package upstreams_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func TestEightyGrantsEachGetAProcess(t *testing.T) {
	t.Parallel()
	var tables strings.Builder
	for i := range 80 {
		fmt.Fprintf(&tables, "[grants.g%d]\nupstream = \"sandbox\"\n", i)
	}
	g := harness.Serve(t, harness.Setup{Tables: tables.String()})
	for i := range 80 {
		g.As(fmt.Sprint("g", i)).Call("run", `{}`).Allowed()
	}
	for i, call := range g.Upstream.Calls() {
		assert.Equal(t, fmt.Sprint("process ", i, " is left"), harness.Alive(call.Process), i >= 16)
	}
}
