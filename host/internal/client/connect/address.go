package connect

import (
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
)

// URL is the endpoint to give to clients. listening is the host and port that the gateway binds.
func URL(cfg *config.Config, listening string) (*url.URL, error) {
	host, port, err := net.SplitHostPort(listening)
	if err != nil {
		return nil, err
	}
	u := &url.URL{Scheme: "https", Path: "/mcp"}
	switch public := slices.IndexFunc(cfg.Names, func(name string) bool { return !config.IsLoopback(name) }); {
	case public >= 0 && cfg.TLS.Mode == config.TLSOff:
		host, port = cfg.Names[public], "443" // the proxy in front ends TLS
	case public >= 0:
		host = cfg.Names[public]
	case host == "" || net.ParseIP(host).IsUnspecified():
		host = "127.0.0.1"
	case !cfg.Serves(listening):
		return nil, fmt.Errorf("the gateway listens on %s, which is not in names; add it there, or pass --url", host)
	}
	if port == "0" {
		return nil, errors.New("listen has port 0, so the URL is known only while the gateway runs; set a port, or pass --url")
	}
	if cfg.TLS.Mode == config.TLSOff && config.IsLoopback(host) {
		u.Scheme = "http"
	}
	u.Host = strings.TrimSuffix(net.JoinHostPort(host, port), map[string]string{"https": ":443", "http": ":80"}[u.Scheme])
	return u, nil
}

// CAFile is the local CA's root if that is what vouches for u, and "" otherwise.
func CAFile(cfg *config.Config, u *url.URL) string {
	if u.Scheme != "https" || cfg.TLS.Mode == config.TLSOff || !cfg.Serves(u.Host) {
		return ""
	}
	if cfg.TLS.Mode == config.TLSLocal || config.IsLoopback(u.Hostname()) && !covers(cfg.TLS.CertFile, u.Hostname()) {
		return cfg.CAFile()
	}
	return ""
}

func covers(certFile, host string) bool {
	text, _ := diag.ReadText(certFile) // what cannot be read covers nothing
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if leaf, err := x509.ParseCertificate(block.Bytes); err == nil {
			return leaf.VerifyHostname(host) == nil
		}
	}
	return false
}

// LocalCAFile is the local CA's root if a client needs it for one of the gateway's own URLs.
func LocalCAFile(cfg *config.Config, ownURL string) string {
	if cfg.TLS.Mode == config.TLSLocal {
		return cfg.CAFile()
	}
	u, err := url.Parse(ownURL)
	if err != nil {
		return ""
	}
	return CAFile(cfg, u)
}

// Target is a grant and the way to its gateway. Paths are absolute.
type Target struct {
	Grant      string
	Server     string // what the client calls the server
	URL        string
	TokenFile  string // where the token is, or where to save it
	TokenSaved bool   // whether TokenFile is known to be the token's place
	CAFile     string // empty unless the local CA vouches for the URL
	Program    string // the toolgate binary
}

// Files are where a client finds its token and the CA's certificate. Either may be unknown.
type Files struct{ Token, CA string }

// NewTarget is the Target for a grant of the gateway at u.
func NewTarget(cfg *config.Config, u *url.URL, grant, upstream string, files Files) (t Target, err error) {
	t = Target{Grant: grant, Server: strings.ReplaceAll(cmp.Or(upstream, "toolgate"), ".", "-"), URL: u.String(), TokenSaved: files.Token != ""}
	if t.TokenFile, err = filepath.Abs(cmp.Or(files.Token, cfg.DefaultTokenFile(grant))); err != nil {
		return t, err
	}
	if caFile := cmp.Or(files.CA, CAFile(cfg, u)); caFile != "" {
		if t.CAFile, err = filepath.Abs(caFile); err != nil {
			return t, err
		}
	}
	t.Program, err = os.Executable()
	return t, err
}
