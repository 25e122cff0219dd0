package config

import (
	"errors"
	"net"
	"net/mail"
	"net/url"
	"slices"
)

const letsEncrypt = "https://acme-v02.api.letsencrypt.org/directory"

// ACME says which CA to ask for certificates, and how to prove the names to it.
type ACME struct {
	Email             string
	Directory         string
	DirectoryRootFile string // empty for the system's roots
	HTTPListen        string // for HTTP-01; empty for TLS-ALPN-01
}

// PublicNames is names without the loopback ones.
func (c *Config) PublicNames() []string { return slices.DeleteFunc(slices.Clone(c.Names), IsLoopback) }

func (c *Config) readACME(t *table, mode string) {
	acme := ACME{
		Email:             parsed(t, "email", "", parseEmail),
		Directory:         parsed(t, "directory", letsEncrypt, parseDirectory),
		DirectoryRootFile: t.path("directory_root_file", ""),
		HTTPListen:        parsed(t, "http_listen", "", parseListen),
	}
	agreed := t.flag("agree_to_terms")
	if mode != TLSACME {
		misspelt := mode == "" && t.has("mode")
		t.onlyWith(misspelt, `mode = "acme"`, "email", "agree_to_terms", "directory", "directory_root_file", "http_listen")
		return
	}
	c.TLS.ACME = acme
	if !t.has("email") {
		t.fail("email", `is missing; mode = "acme" needs an address for the account at the CA`)
	}
	if !agreed {
		t.fail("agree_to_terms", "must be true, since asking for a certificate accepts the CA's terms of service; read them, then set agree_to_terms = true")
	}
	names := c.PublicNames()
	if len(names) == 0 {
		t.fail("mode", `is "acme", but names has no name beyond loopback; add the gateway's, as in names = ["gateway.example.com"]`)
	}
	if !t.has("directory") && slices.ContainsFunc(names, func(name string) bool { return net.ParseIP(name) != nil }) {
		t.fail("mode", `is "acme", and the gateway asks Let's Encrypt for DNS names only; take the IP address out of names`)
	}
}

func parseEmail(text string) (string, error) {
	address, err := mail.ParseAddress(text)
	if err != nil {
		return "", errors.New(`is not an email address; write one, as in "ops@example.com"`)
	}
	return address.Address, nil
}

func parseDirectory(text string) (string, error) {
	if u, err := url.Parse(text); err != nil || u.Scheme != "https" || u.Hostname() == "" || u.User != nil {
		return "", errors.New("must be the https:// URL of an ACME directory, without a user or password")
	}
	return text, nil
}
