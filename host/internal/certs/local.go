package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
)

const (
	leafLifetime = 30 * 24 * time.Hour
	backdating   = time.Hour // for clients whose clocks run behind
)

// localLeaf is the certificate from the local CA. It lives in memory, where no
// power cut damages it, and is compared with the clock at each use, so that no
// timer has to notice a jump.
type localLeaf struct {
	root  tls.Certificate
	names []string // all in one leaf, since a client without SNI does not say which it wants
	now   func() time.Time

	mu   sync.Mutex
	leaf *tls.Certificate
}

func openLocalLeaf(cfg *config.Config, names []string, log *slog.Logger, now func() time.Time) (*localLeaf, error) {
	if err := os.MkdirAll(cfg.DataDir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot create data_dir: %w", err)
	}
	root, err := openRoot(filepath.Join(cfg.DataDir, "ca.key"), cfg.CAFile(), log)
	if err != nil {
		return nil, fmt.Errorf("local CA: %w", err)
	}
	l := &localLeaf{root: root, names: slices.Compact(slices.Sorted(slices.Values(names))), now: now}
	_, err = l.certificate()
	return l, err
}

func (l *localLeaf) certificate() (*tls.Certificate, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now := l.now(); l.leaf == nil || now.Before(l.leaf.Leaf.NotBefore) || now.After(renewalTime(l.leaf)) {
		leaf, err := l.issue(now)
		if err != nil {
			return nil, fmt.Errorf("local certificate: %w", err)
		}
		l.leaf = leaf
	}
	return l.leaf, nil
}

func (l *localLeaf) issue(now time.Time) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "localhost"},
		NotBefore:   now.Add(-backdating),
		NotAfter:    now.Add(leafLifetime),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, name := range l.names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, l.root.Leaf, key.Public(), l.root.PrivateKey)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}

// renewalTime is when a third of the certificate's life is left.
func renewalTime(cert *tls.Certificate) time.Time {
	return cert.Leaf.NotAfter.Add(-cert.Leaf.NotAfter.Sub(cert.Leaf.NotBefore) / 3)
}
