package certs

import (
	"crypto/tls"
	"crypto/x509"
	"strings"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
)

// Check reports what is wrong with the files that [tls] names. It writes nothing
// and contacts nothing.
func Check(cfg *config.Config) diag.Problems {
	if cfg.TLS.Mode == config.TLSACME {
		_, problems := directoryRoots(cfg)
		return problems
	}
	if cfg.TLS.Mode != config.TLSFiles || cfg.TLS.CertFile == "" || cfg.TLS.KeyFile == "" {
		return nil // config.Load reports a missing key
	}
	_, problems := loadFiles(cfg)
	return problems
}

// directoryRoots is nil for the system's.
func directoryRoots(cfg *config.Config) (roots *x509.CertPool, problems diag.Problems) {
	if cfg.TLS.ACME.DirectoryRootFile == "" {
		return nil, nil
	}
	roots, at := x509.NewCertPool(), cfg.Position("tls", "directory_root_file")
	if text, err := diag.ReadText(cfg.TLS.ACME.DirectoryRootFile); err != nil {
		problems.Add(at, "tls.directory_root_file cannot be read: %v; name a PEM file that the gateway's user can read", err)
	} else if !roots.AppendCertsFromPEM(text) {
		problems.Add(at, "tls.directory_root_file holds no PEM certificate; give the root that vouches for the directory's URL")
	}
	return roots, problems
}

func loadFiles(cfg *config.Config) (*tls.Certificate, diag.Problems) {
	var problems diag.Problems
	read := func(key, path string) []byte {
		text, err := diag.ReadText(path)
		if err != nil {
			problems.Add(cfg.Position("tls", key), "tls.%s cannot be read: %v; name a PEM file that the gateway's user can read", key, err)
		}
		return text
	}
	certPEM, keyPEM := read("cert_file", cfg.TLS.CertFile), read("key_file", cfg.TLS.KeyFile)
	if len(problems) > 0 {
		return nil, problems
	}
	at := cfg.Position("tls", "cert_file")
	cert, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		problems.Add(at, "tls.cert_file and key_file are not a pair: %s; give a PEM chain, leaf first, and the leaf's unencrypted PEM key", strings.TrimPrefix(err.Error(), "tls: "))
		return nil, problems
	}
	if now := time.Now(); now.After(cert.Leaf.NotAfter) {
		problems.Add(at, "tls.cert_file expired at %s; renew it", cert.Leaf.NotAfter.Format(time.RFC3339))
	} else if now.Before(cert.Leaf.NotBefore) {
		problems.Warn(at, "tls.cert_file is not valid until %s; check this machine's clock", cert.Leaf.NotBefore.Format(time.RFC3339))
	}
	for _, name := range cfg.Names {
		if !config.IsLoopback(name) && cert.Leaf.VerifyHostname(name) != nil {
			problems.Warn(at, "tls.cert_file does not cover %q, so clients will refuse that name; reissue it, or take the name out of names", name)
		}
	}
	return &cert, problems
}
