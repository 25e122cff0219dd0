// Package sign makes the values that clients carry: they can read them, but not change them.
package sign

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"strings"
)

// Signer writes a value as base64url, a dot, and the start of an HMAC-SHA256. The
// HMAC also covers a purpose, so that text made for one does not pass for another.
type Signer struct {
	Key  []byte
	Size int // bytes of the HMAC to keep
}

// Sign returns the text for a value. No purpose may be the start of another.
func (s Signer) Sign(purpose string, value []byte) string {
	body := base64.RawURLEncoding.EncodeToString(value)
	return body + "." + s.mac(purpose, body)
}

// Open returns the value of text that Sign made for this purpose, and decodes no other.
func (s Signer) Open(purpose, text string) (value []byte, ok bool) {
	body, mac, _ := strings.Cut(text, ".")
	if s.Size == 0 || !hmac.Equal([]byte(mac), []byte(s.mac(purpose, body))) {
		return nil, false
	}
	value, err := base64.RawURLEncoding.DecodeString(body)
	return value, err == nil
}

func (s Signer) mac(purpose, body string) string {
	mac := hmac.New(sha256.New, s.Key)
	mac.Write([]byte(purpose + body))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil)[:s.Size])
}
