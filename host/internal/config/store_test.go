package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestStoreProblemsNeverQuoteTheURL(t *testing.T) {
	for keys, want := range map[string]string{
		`url = "rediss://u:${SET}@127.0.0.1/2"`:               "<nil>",
		`url = "redis://:${UNSET}@127.0.0.1"`:                 "not set",
		`url = "http://:hunter2@127.0.0.1"`:                   "not a Redis URL",
		`url = "redis://:hunter2/x@127.0.0.1"`:                "percent-encoded",
		`url = "rediss://:hunter2@127.0.0.1?skip_verify"`:     "not a Redis URL",
		"url = 'redis://:hunter2@127.0.0.1'\nca_file = 'a'":   "does not use TLS",
		"url = 'redis://127.0.0.1'\nkey_prefix = 'two words'": "not a usable prefix",
		"": "is missing",
	} {
		c, err := Parse("gateway.toml", []byte("[store]\n"+keys))
		if err == nil {
			err = c.Expand(func(name string) (string, bool) { return "hunter2", name == "SET" }).Err()
		}
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %s, want %q", keys, got, want)
		}
	}
}
