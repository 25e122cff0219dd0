package config

import (
	"strings"
	"testing"
)

func TestACMEKeys(t *testing.T) {
	const good = "names = ['a.example', 'localhost']\n[tls]\nmode = 'acme'\nemail = 'ops@a.example'\nagree_to_terms = true\n"
	if c, err := Parse("gateway.toml", []byte(good)); err != nil || c.TLS.ACME != (ACME{Email: "ops@a.example", Directory: letsEncrypt}) {
		t.Fatalf("got %+v, %v", c, err)
	}
	for _, c := range []struct{ old, new, want string }{
		{"agree_to_terms = true", "", "terms of service"},
		{"true", "false", "terms of service"},
		{"email = 'ops@a.example'", "", "email is missing"},
		{"ops@", "", "not an email address"},
		{"'a.example', ", "", "no name beyond loopback"},
		{"'localhost'", "'192.0.2.1'", "DNS names only"},
		{"'acme'", "'local'", "has no effect"},
		{"true", "true\ndirectory = 'http://ca.example'", "https://"},
		{"true", "true\ndirectory = ''", "tls.directory"},
		{"true", "true\nhttp_listen = 'eighty'", "tls.http_listen"},
	} {
		_, err := Parse("gateway.toml", []byte(strings.Replace(good, c.old, c.new, 1)))
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q for %q gave %v, want %q", c.new, c.old, err, c.want)
		}
	}
}
