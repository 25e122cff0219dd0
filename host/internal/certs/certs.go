// Package certs gives the listener its certificates: from a local CA, or from
// the operator's files. It touches neither the network nor a trust store.
package certs

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
)

// Manager chooses the certificate for each handshake, and renews the local one.
type Manager struct {
	cfg   *config.Config
	local *localLeaf                      // nil when TLS is off
	files atomic.Pointer[tls.Certificate] // set in files mode
}

// Open readies the certificates that cfg asks for, and creates the local CA on
// first use. Renewal runs until Close.
func Open(ctx context.Context, cfg *config.Config, log *slog.Logger) (*Manager, error) {
	m := &Manager{cfg: cfg}
	if cfg.TLS.Mode == config.TLSOff {
		return m, nil
	}
	if err := m.Reload(); err != nil {
		return nil, err
	}
	names := config.LoopbackNames()
	if cfg.TLS.Mode != config.TLSFiles {
		names = append(names, cfg.Names...)
	}
	var err error
	if m.local, err = openLocalLeaf(ctx, cfg, names, log); err != nil {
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
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		NextProtos:     []string{"h2", "http/1.1"},
		GetCertificate: m.certificate,
	}
}

// Expires is when the certificate for the configured names does; zero if there is none.
func (m *Manager) Expires() time.Time {
	cert := m.files.Load()
	if cert == nil && m.local != nil {
		cert, _ = m.local.certificate()
	}
	if cert == nil {
		return time.Time{}
	}
	return cert.Leaf.NotAfter
}

// Close stops renewal.
func (m *Manager) Close() {
	if m.local != nil {
		m.local.stop()
	}
}

func (m *Manager) certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	if cert := m.files.Load(); cert != nil {
		name := dialledName(hello)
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
