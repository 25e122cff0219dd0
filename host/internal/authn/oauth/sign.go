package oauth

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"strings"

	"github.com/go-json-experiment/json"
)

// kind starts a signed text. It is signed too, so that none passes for another,
// and its digit is the format's version.
type kind string

const (
	clientKind  kind = "toolgate_client1."
	requestKind kind = "toolgate_request1."
	codeKind    kind = "toolgate_code1."
	accessKind  kind = "toolgate_access1."
	refreshKind kind = "toolgate_refresh1."
)

// signer is the key for values that clients carry. They can read them, but not change them.
type signer []byte

func (s signer) sign(k kind, value any) (string, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return "", err
	}
	body := base64.RawURLEncoding.EncodeToString(data)
	return string(k) + body + "." + s.mac(k, body), nil
}

// open reports whether text came from sign, and parses nothing that did not.
func (s signer) open(k kind, text string, into any) bool {
	rest, ok := strings.CutPrefix(text, string(k))
	body, mac, _ := strings.Cut(rest, ".")
	if !ok || !hmac.Equal([]byte(mac), []byte(s.mac(k, body))) {
		return false
	}
	data, err := base64.RawURLEncoding.DecodeString(body)
	return err == nil && json.Unmarshal(data, into) == nil
}

func (s signer) mac(k kind, body string) string {
	mac := hmac.New(sha256.New, s)
	mac.Write([]byte(string(k) + body))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// digest is how secrets are stored, and is also PKCE's S256.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}
