package config

import (
	"net"
	"path/filepath"
	"strings"
)

// Admin is the listener of the console, the admin API and /metrics.
type Admin struct {
	Listen            string
	TokenFile         string
	ReadOnlyTokenFile string
}

// AdminURLFile is where a running gateway writes the admin listener's URL.
func (c *Config) AdminURLFile() string { return filepath.Join(c.DataDir, "admin-url") }

// readAdmin needs the TLS mode and the grants to have been read.
func (c *Config) readAdmin(t *table) {
	c.Admin = &Admin{
		Listen:            parsed(t, "listen", "127.0.0.1:8444", parseListen),
		TokenFile:         t.path("token_file", filepath.Join(c.DataDir, "admin.token")),
		ReadOnlyTokenFile: t.path("read_only_token_file", filepath.Join(c.DataDir, "admin-read-only.token")),
	}
	host, port, _ := net.SplitHostPort(c.Admin.Listen)
	if c.TLS.Mode == TLSOff && !c.TLS.AllowPlaintext && !IsLoopback(host) {
		t.fail("listen", `reaches beyond loopback while tls.mode is "off", so admin credentials would travel in the clear; listen on 127.0.0.1, or set tls.allow_plaintext = true behind a proxy that ends TLS`)
	}
	if c.Admin.Listen == c.Listen && port != "0" {
		t.fail("listen", "is also the address that agents use; give the admin listener a port of its own")
	}
	if strings.EqualFold(c.Admin.TokenFile, c.Admin.ReadOnlyTokenFile) {
		t.fail("read_only_token_file", "is also admin.token_file; give each role its own")
	}
	c.refuseGrantsFile(t, "token_file", c.Admin.TokenFile)
	c.refuseGrantsFile(t, "read_only_token_file", c.Admin.ReadOnlyTokenFile)
}

func (c *Config) refuseGrantsFile(t *table, key, file string) {
	for _, name := range c.GrantOrder {
		if strings.EqualFold(c.Grants[name].TokenFile, file) {
			t.fail(key, "is also the token file of grant %q, which would make that agent an administrator; give each its own", name)
		}
	}
}
