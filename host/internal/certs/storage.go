package certs

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/caddyserver/certmagic"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
)

// acmeStorage is certmagic's folder of accounts and certificates.
type acmeStorage struct {
	files  *certmagic.FileStorage
	issuer string
}

func acmeFolder(cfg *config.Config) string { return filepath.Join(cfg.DataDir, "certs", "acme-v1") }

func (s acmeStorage) load(name string) (*tls.Certificate, error) {
	keys := certmagic.StorageKeys
	cert, err := tls.LoadX509KeyPair(s.files.Filename(keys.SiteCert(s.issuer, name)), s.files.Filename(keys.SitePrivateKey(s.issuer, name)))
	if err == nil {
		err = cert.Leaf.VerifyHostname(name)
	}
	if err != nil {
		return nil, err
	}
	return &cert, nil
}

// markDue removes a certificate's metadata. That has certmagic order anew whatever
// state the pair is in, and leaves the pair for a restart if the order fails.
func (s acmeStorage) markDue(ctx context.Context, name string) error {
	return s.files.Delete(ctx, certmagic.StorageKeys.SiteMeta(s.issuer, name))
}

// repair removes what a power cut may leave: locks, which never look stale to a
// clock that went back, and damaged files of an account, which is then made again.
// The data folder's lock keeps other gateways out.
func (s acmeStorage) repair(log *slog.Logger) error {
	if err := os.RemoveAll(s.files.Filename("locks")); err != nil {
		return err
	}
	accounts, err := fs.Glob(os.DirFS(s.files.Path), "acme/*/users/*/*")
	for _, key := range accounts {
		path := s.files.Filename(key)
		if text, unreadable := os.ReadFile(path); unreadable == nil && !whole(text) {
			log.Warn("removing a damaged file of the ACME account, which will be registered again", "file", path)
			err = errors.Join(err, os.Remove(path))
		}
	}
	return err
}

func whole(text []byte) bool {
	block, _ := pem.Decode(text)
	return block != nil || jsontext.Value(text).IsValid()
}
