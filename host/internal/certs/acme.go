package certs

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/caddyserver/certmagic"
	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"go.uber.org/zap"
)

const (
	firstRetry   = 2 * time.Second
	longestRetry = 15 * time.Minute // Let's Encrypt allows five failed validations an hour
	orderTimeout = 5 * time.Minute
	clockCheck   = time.Minute // timers do not follow a clock that jumps
)

// acmeCerts holds a certificate from an ACME CA for each public name. certmagic
// places the orders. The schedule is ours, since its own gives up after 30 days
// and never gets past a damaged file.
type acmeCerts struct {
	names []string
	held  map[string]*atomic.Pointer[tls.Certificate]
	log   *slog.Logger
	now   func() time.Time

	storage acmeStorage
	magic   *certmagic.Config
	issuer  *certmagic.ACMEIssuer

	cancel  context.CancelFunc
	keepers sync.WaitGroup
}

// openACME loads the stored certificates, and contacts nothing.
func openACME(cfg *config.Config, log *slog.Logger, now func() time.Time) (*acmeCerts, error) {
	a := &acmeCerts{names: cfg.PublicNames(), held: map[string]*atomic.Pointer[tls.Certificate]{}, log: log, now: now, cancel: func() {}}
	if err := a.configure(cfg); err != nil {
		return nil, err
	}
	if err := a.storage.repair(log); err != nil {
		return nil, fmt.Errorf("stored certificates: %w", err)
	}
	for _, name := range a.names {
		cert, err := a.storage.load(name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			log.Warn("a stored certificate is unusable, so a new one will be requested", "name", name, "error", err)
		}
		a.held[name] = new(atomic.Pointer[tls.Certificate])
		a.held[name].Store(cert)
	}
	return a, nil
}

func (a *acmeCerts) configure(cfg *config.Config) error {
	settings := cfg.TLS.ACME
	if settings.Directory == "" || settings.Email == "" { // certmagic would choose a CA, or prompt
		return errors.New(`tls.mode = "acme" needs a directory and an email address`)
	}
	roots, problems := directoryRoots(cfg)
	if err := problems.Err(); err != nil {
		return err
	}
	logger := zap.New(slogCore{a.log.With("component", "certmagic")})
	cache := certmagic.NewCache(certmagic.CacheOptions{
		GetConfigForCert: func(certmagic.Certificate) (*certmagic.Config, error) { return a.magic, nil },
		Logger:           logger,
	})
	cache.Stop() // certmagic needs one, but it stays empty
	files := &certmagic.FileStorage{Path: acmeFolder(cfg)}
	a.magic = certmagic.New(cache, certmagic.Config{Storage: files, OCSP: certmagic.OCSPConfig{DisableStapling: true}, DisableARI: true, Logger: logger})
	a.issuer = certmagic.NewACMEIssuer(a.magic, certmagic.ACMEIssuer{
		CA:                        settings.Directory,
		TrustedRoots:              roots,
		Email:                     settings.Email,
		Agreed:                    true, // config refuses this mode without agree_to_terms
		DisableHTTPChallenge:      settings.HTTPListen == "",
		DisableTLSALPNChallenge:   settings.HTTPListen != "",
		DisableDistributedSolvers: true,
		Logger:                    logger,
	})
	a.magic.Issuers = []certmagic.Issuer{a.issuer}
	a.storage = acmeStorage{files: files, issuer: a.issuer.IssuerKey()}
	return nil
}

// Manage obtains and renews the ACME certificates until Close. challenges is
// where the gateway already answers the CA; certmagic would otherwise bind port
// 80 or 443 on every interface.
func (m *Manager) Manage(challenges *net.TCPAddr) {
	a := m.acme
	a.issuer.ListenHost, a.issuer.AltHTTPPort, a.issuer.AltTLSALPNPort = challenges.IP.String(), challenges.Port, challenges.Port
	ctx, cancel := context.WithCancel(context.Background())
	a.cancel = cancel
	for name := range a.held {
		a.keepers.Go(func() { a.keep(ctx, name) })
	}
}

// keep orders a certificate for name whenever one is due, until ctx ends.
func (a *acmeCerts) keep(ctx context.Context, name string) {
	for retry := firstRetry; ctx.Err() == nil; {
		if wait := a.untilDue(name); wait > 0 {
			retry = firstRetry
			sleep(ctx, min(wait, clockCheck))
		} else if err := a.obtain(ctx, name); err != nil && ctx.Err() == nil {
			a.log.Error("cannot obtain a certificate", "name", name, "directory", a.issuer.CA, "error", err, "needs", a.needs(), "retry_in", retry)
			sleep(ctx, retry)
			retry = min(4*retry, longestRetry)
		}
	}
}

func (a *acmeCerts) untilDue(name string) time.Duration {
	cert := a.held[name].Load()
	if cert == nil {
		return 0
	}
	return renewalTime(cert).Sub(a.now())
}

func (a *acmeCerts) obtain(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, orderTimeout)
	defer cancel()
	if err := a.storage.markDue(ctx, name); err != nil {
		return err
	}
	if err := a.magic.ObtainCertSync(ctx, name); err != nil {
		return err
	}
	cert, err := a.storage.load(name)
	if err != nil {
		return err
	}
	a.held[name].Store(cert)
	a.log.Info("obtained a certificate", "name", name, "expires", cert.Leaf.NotAfter)
	if a.untilDue(name) <= 0 {
		return errors.New("the new certificate is already due for renewal; check this machine's clock")
	}
	return nil
}

func (a *acmeCerts) needs() string {
	if a.issuer.DisableHTTPChallenge {
		return "the gateway must reach the directory, and port 443 of the name must lead to listen"
	}
	return "the gateway must reach the directory, and port 80 of the name must lead to tls.http_listen"
}

// certificate is name's, or the first name's for any other; nil if there is none yet.
func (a *acmeCerts) certificate(name string) *tls.Certificate {
	if a.held[name] == nil {
		name = a.names[0]
	}
	return a.held[name].Load()
}

// expires is when the first certificate does; zero while any is missing.
func (a *acmeCerts) expires() (first time.Time) {
	for _, held := range a.held {
		cert := held.Load()
		if cert == nil {
			return time.Time{}
		}
		if first.IsZero() || cert.Leaf.NotAfter.Before(first) {
			first = cert.Leaf.NotAfter
		}
	}
	return first
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

const challengeProtocol = "acme-tls/1"

// challengeCertificate answers TLS-ALPN-01. Like ServeChallenge, it involves
// certmagic only during a challenge, so that strangers cannot fill the log.
func (a *acmeCerts) challengeCertificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	if _, pending := certmagic.GetACMEChallenge(hello.ServerName); !pending {
		return nil, errors.New("no ACME challenge is pending")
	}
	return a.magic.GetCertificate(hello)
}

// ServeChallenge answers HTTP-01, and nothing else. A redirect would hide from a
// client that it had just sent its token in the clear.
func (m *Manager) ServeChallenge(w http.ResponseWriter, r *http.Request) {
	challenge, pending := certmagic.GetACMEChallenge((&url.URL{Host: r.Host}).Hostname())
	if !pending || !certmagic.SolveHTTPChallenge(m.acme.magic.Logger, w, r, challenge.Challenge) {
		http.Error(w, "This port answers ACME challenges only. Use https://.", http.StatusNotFound)
	}
}
