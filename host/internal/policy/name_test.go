package policy

import (
	"strings"
	"testing"
)

func TestASpaceAroundAToolNameIsAnError(t *testing.T) {
	for _, rule := range []string{`"hide": ["stop "]`, `"tools": {" stop": {"action": "deny"}}`} {
		_, problems := Parse("policy.json", []byte(`{"version": "1", "default": "allow", `+rule+`}`))
		if err := problems.Err(); err == nil || !strings.Contains(err.Error(), "remove the space") {
			t.Errorf("%s: got %v", rule, err)
		}
	}
}
