package connect

import (
	"testing"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
)

func TestTheLocalCAIsNamedWhereItVouches(t *testing.T) {
	cfg := &config.Config{DataDir: "data", Names: []string{"gateway.example.com"}}
	cfg.TLS.Mode = config.TLSACME
	for url, want := range map[string]string{"https://127.0.0.1:8444/#signin=x": cfg.CAFile(), "https://gateway.example.com": "", "": ""} {
		if got := LocalCAFile(cfg, url); got != want {
			t.Errorf("%q: got %q, want %q", url, got, want)
		}
	}
}
