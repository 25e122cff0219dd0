// Package certs gives the listener its certificates: from a local CA, from the
// operator's files, or from an ACME CA. It never touches a trust store.
package certs

import (
	"crypto/tls"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
)

// Manager chooses the certificate for each handshake.
type Manager struct {
	cfg   *config.Config
	local *localLeaf                      // nil when TLS is off
	files atomic.Pointer[tls.Certificate] // set in files mode
	acme  *acmeCerts                      // set in acme mode
}

// Open readies the certificates that cfg asks for, and creates the local CA on
// first use. It contacts nothing.
func Open(cfg *config.Config, log *slog.Logger, now func() time.Time) (*Manager, error) {
	m := &Manager{cfg: cfg}
	if cfg.TLS.Mode == config.TLSOff {
		return m, nil
	}
	if err := m.Reload(); err != nil {
		return nil, err
	}
	names := slices.DeleteFunc(slices.Concat(config.LoopbackNames(), cfg.Names), func(name string) bool {
		return cfg.TLS.Mode != config.TLSLocal && !config.IsLoopback(name)
	})
	var err error
	if m.local, err = openLocalLeaf(cfg, names, log, now); err == nil && cfg.TLS.Mode == config.TLSACME {
		m.acme, err = openACME(cfg, log, now)
	}
	if err != nil {
		return nil, err
	}
	return m, nil
}

// Reload reads cert_file and key_file again. If they are unusable, the
// certificate in use stays. In other modes it does nothing.
func (m *Manager) Reload() error {
	if m.cfg.TLS.Mode != config.TLSFiles {
		return nil
	}
	cert, problems := loadFiles(m.cfg)
	if err := problems.Err(); err != nil {
		return err
	}
	m.files.Store(cert)
	return nil
}

// TLSConfig is the listener's configuration, or nil when TLS is off.
func (m *Manager) TLSConfig() *tls.Config {
	if m.local == nil {
		return nil
	}
	protocols := []string{"h2", "http/1.1"}
	if m.acme != nil {
		protocols = append(protocols, challengeProtocol)
	}
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		NextProtos:     protocols,
		GetCertificate: m.certificate,
	}
}

// Expires is when the certificate for the configured names does; zero if there is none.
func (m *Manager) Expires() time.Time {
	if m.acme != nil {
		return m.acme.expires()
	}
	cert := m.files.Load()
	if cert == nil && m.local != nil {
		cert, _ = m.local.certificate()
	}
	if cert == nil {
		return time.Time{}
	}
	return cert.Leaf.NotAfter
}

// Ready is false while a name lacks an unexpired certificate from the ACME CA.
func (m *Manager) Ready() bool { return m.acme == nil || m.acme.expires().After(m.acme.now()) }

// Close stops what Manage started.
func (m *Manager) Close() {
	if m.acme != nil {
		m.acme.cancel()
		m.acme.keepers.Wait()
	}
}

// certificate falls back on the local CA while an ACME certificate is missing, so
// that a probe can read /readyz. A client that verifies the name refuses that one.
func (m *Manager) certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	name := dialledName(hello)
	if m.acme != nil && slices.Equal(hello.SupportedProtos, []string{challengeProtocol}) {
		return m.acme.challengeCertificate(hello)
	}
	if m.acme != nil && !config.IsLoopback(name) {
		if cert := m.acme.certificate(name); cert != nil {
			return cert, nil
		}
	}
	if cert := m.files.Load(); cert != nil {
		if !slices.Contains(config.LoopbackNames(), name) || cert.Leaf.VerifyHostname(name) == nil {
			return cert, nil
		}
	}
	return m.local.certificate()
}

// dialledName is the name that the client will verify. One that dials an IP
// address sends no SNI.
func dialledName(hello *tls.ClientHelloInfo) string {
	if hello.ServerName != "" {
		return strings.ToLower(hello.ServerName)
	}
	host, _, _ := net.SplitHostPort(hello.Conn.LocalAddr().String())
	return host
}
