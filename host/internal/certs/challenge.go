package certs

import (
	"crypto/tls"
	"errors"
	"net/http"
	"net/url"

	"github.com/caddyserver/certmagic"
)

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
