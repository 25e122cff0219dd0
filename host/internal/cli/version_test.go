package cli

import (
	"runtime"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
)

func TestVersionAsJSON(t *testing.T) {
	var out strings.Builder
	status := Run([]string{"version", "--json"}, nil, &out, &out)
	var build map[string]string
	if err := json.Unmarshal([]byte(out.String()), &build); err != nil || status != 0 || build["version"] == "" || build["go"] != runtime.Version() {
		t.Errorf("exit %d: %s", status, &out)
	}
}
