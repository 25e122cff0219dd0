package certs

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/toolgate-mcp/toolgate/host/internal/disk"
)

// The key file's first line, which PEM readers skip.
const (
	rootHeading = "toolgate local CA, format "
	rootFormat  = rootHeading + "1"
)

var (
	errDamaged     = errors.New("is damaged")
	errNewerFormat = errors.New("is in the format of a newer toolgate; upgrade, or delete it to make a new CA, which clients must then trust")
)

// openRoot loads or creates the CA. The key file holds the certificate too, so
// that one rename creates both, and certFile is only a copy for clients.
func openRoot(keyFile, certFile string, log *slog.Logger) (tls.Certificate, error) {
	lock := flock.New(filepath.Join(filepath.Dir(keyFile), "ca.lock"))
	if err := lock.Lock(); err != nil {
		return tls.Certificate{}, err
	}
	defer lock.Close()
	root, err := readRoot(keyFile)
	if errors.Is(err, errDamaged) {
		log.Error("the local CA is damaged, so a new one replaces it; give clients the new ca.pem, or restore ca.key and restart", "error", err, "kept_as", keyFile+".damaged")
		if err = os.Rename(keyFile, keyFile+".damaged"); err == nil {
			err = fs.ErrNotExist
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		root, err = createRoot(keyFile)
	}
	if err != nil {
		return root, err
	}
	public := encodePEM("CERTIFICATE", root.Leaf.Raw)
	if current, _ := os.ReadFile(certFile); bytes.Equal(current, public) {
		return root, nil
	}
	return root, disk.Replace(certFile, public, 0o644)
}

func readRoot(keyFile string) (tls.Certificate, error) {
	text, err := os.ReadFile(keyFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	var format int
	if _, err := fmt.Sscanf(string(text), rootHeading+"%d", &format); err == nil && format > 1 {
		return tls.Certificate{}, fmt.Errorf("%s %w", keyFile, errNewerFormat)
	}
	root, err := tls.X509KeyPair(text, text)
	if err != nil {
		return root, fmt.Errorf("%s %w: %w", keyFile, errDamaged, err)
	}
	return root, nil
}

func createRoot(keyFile string) (tls.Certificate, error) {
	text, err := newRoot()
	if err == nil {
		err = disk.Replace(keyFile, text, 0o600)
	}
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(text, text)
}

// newRoot does not read the clock, which may be wrong at an appliance's first
// start. Its end is RFC 5280's date for "no expiry".
func newRoot() ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		// The suffix keeps the roots of two gateways apart in one trust store.
		Subject:               pkix.Name{CommonName: "toolgate local CA " + rand.Text()[:8]},
		NotBefore:             time.Unix(0, 0),
		NotAfter:              time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC),
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	return slices.Concat([]byte(rootFormat+"\n"), encodePEM("PRIVATE KEY", keyDER), encodePEM("CERTIFICATE", certDER)), nil
}

func encodePEM(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}
