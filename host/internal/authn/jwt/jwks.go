package jwt

import (
	"context"
	"crypto/rsa"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
)

const (
	fetchTimeout    = 5 * time.Second
	maxDocumentSize = 512 << 10
	maxKeys         = 100
	minRSABits      = 2048
)

var errNoUsableKey = fmt.Errorf("the set has no public signing key: EC, Ed25519, or RSA of at least %d bits", minRSABits)

// CheckKeyFile reports whether a jwks_file has a key that can be used.
func CheckKeyFile(file string) error {
	_, err := loadKeys(config.Trust{JWKSFile: file})
	return err
}

func loadKeys(trust config.Trust) ([]jose.JSONWebKey, error) {
	text, err := readKeys(trust)
	if err != nil {
		return nil, err
	}
	var document struct {
		Keys []jsontext.Value `json:"keys"`
	}
	if json.Unmarshal(text, &document) != nil || document.Keys == nil {
		return nil, errors.New(`it is not a JSON Web Key Set, as in {"keys": [...]}`)
	}
	if len(document.Keys) > maxKeys {
		return nil, fmt.Errorf("the set has %d keys and may have at most %d", len(document.Keys), maxKeys)
	}
	var keys []jose.JSONWebKey
	for _, raw := range document.Keys {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(raw) == nil && canVerify(&key) { // a set may hold kinds that are not for us
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil, errNoUsableKey
	}
	return keys, nil
}

func canVerify(key *jose.JSONWebKey) bool {
	if public, ok := key.Key.(*rsa.PublicKey); ok && public.N.BitLen() < minRSABits {
		return false
	}
	return key.IsPublic() && (key.Use == "" || key.Use == "sig")
}

func readKeys(trust config.Trust) (_ []byte, err error) {
	if trust.JWKSFile != "" {
		return diag.ReadText(trust.JWKSFile)
	}
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	address := trust.JWKSURL
	if address == "" {
		if address, err = discover(ctx, trust.Issuer); err != nil {
			return nil, err
		}
	}
	return download(ctx, address)
}

func discover(ctx context.Context, issuer string) (string, error) {
	address := strings.TrimSuffix(issuer, "/") + "/.well-known/openid-configuration"
	text, err := download(ctx, address)
	if err != nil {
		return "", err
	}
	var found struct {
		Issuer string `json:"issuer"`
		Keys   string `json:"jwks_uri"`
	}
	if json.Unmarshal(text, &found) != nil || found.Issuer != issuer {
		return "", fmt.Errorf("%s describes the issuer %q, not this one", address, diag.Clip(found.Issuer, 200))
	}
	// Only an issuer that is itself on loopback may name keys without TLS.
	if config.CheckKeysURL(found.Keys) != nil || !strings.HasPrefix(found.Keys, "https:") && !strings.HasPrefix(issuer, "http:") {
		return "", fmt.Errorf("%s has no https jwks_uri", address)
	}
	return found.Keys, nil
}

func download(ctx context.Context, address string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	request.Close = true // the next fetch is minutes away
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %d, not 200", address, response.StatusCode)
	}
	text, err := io.ReadAll(io.LimitReader(response.Body, maxDocumentSize+1))
	if len(text) > maxDocumentSize {
		return nil, fmt.Errorf("%s is larger than %d KiB", address, maxDocumentSize>>10)
	}
	return text, err
}
