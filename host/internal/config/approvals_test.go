package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestAWebhookNeedsItsVariablesToHaveValues(t *testing.T) {
	expand := func(env map[string]string) string {
		cfg, err := Parse("gateway.toml", []byte("[approvals]\nwebhook_url = '${URL}'\nwebhook_secret = '${KEY}'"))
		if err != nil {
			t.Fatal(err)
		}
		return fmt.Sprint(cfg.Expand(func(name string) (string, bool) { return env[name], true }).Err())
	}
	for want, env := range map[string]map[string]string{
		"<nil>":                  {"URL": "https://example.com/hook", "KEY": "k"},
		"${KEY}, which is empty": {"URL": "https://example.com/hook"},
		"${URL}, which is empty": {"KEY": "k"},
	} {
		if got := expand(env); !strings.Contains(got, want) {
			t.Errorf("got %s, want %q", got, want)
		}
	}
}
