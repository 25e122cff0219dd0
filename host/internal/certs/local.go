package certs

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"

	"github.com/caddyserver/certmagic"
	"go.uber.org/zap"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
)

// managedName is what certmagic files the one leaf under. The leaf holds every
// name, since a client without SNI does not say which it wants.
const managedName = "localhost"

// localLeaf is a certificate from the local CA that certmagic stores and renews.
type localLeaf struct {
	cache *certmagic.Cache
	stop  func()
}

func openLocalLeaf(ctx context.Context, cfg *config.Config, names []string, log *slog.Logger) (*localLeaf, error) {
	if err := os.MkdirAll(cfg.DataDir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot create data_dir: %w", err)
	}
	root, err := openRoot(filepath.Join(cfg.DataDir, "ca.key"), cfg.CAFile())
	if err != nil {
		return nil, fmt.Errorf("local CA: %w", err)
	}
	logger := zap.New(slogCore{log.With("component", "certmagic")})
	var magic *certmagic.Config
	ready := make(chan struct{})
	cache := certmagic.NewCache(certmagic.CacheOptions{
		GetConfigForCert: func(certmagic.Certificate) (*certmagic.Config, error) { <-ready; return magic, nil },
		Logger:           logger,
	})
	magic = certmagic.New(cache, certmagic.Config{
		Issuers:    []certmagic.Issuer{newIssuer(root, names)},
		Storage:    &certmagic.FileStorage{Path: filepath.Join(cfg.DataDir, "certs")},
		OCSP:       certmagic.OCSPConfig{DisableStapling: true},
		DisableARI: true,
		Logger:     logger,
	})
	close(ready)
	if err := magic.ManageSync(ctx, []string{managedName}); err != nil {
		cache.Stop()
		return nil, fmt.Errorf("local certificate: %w; deleting %s makes a new one", err, filepath.Join(cfg.DataDir, "certs"))
	}
	return &localLeaf{cache: cache, stop: sync.OnceFunc(cache.Stop)}, nil
}

func (l *localLeaf) certificate() (*tls.Certificate, error) {
	certs := l.cache.AllMatchingCertificates(managedName)
	if len(certs) == 0 {
		return nil, errors.New("the local certificate is gone; restart the gateway")
	}
	return &certs[0].Certificate, nil
}
