package endpoint

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

// The purposes of sealed text, so that one kind cannot pass for another. The
// digit is the version of what is inside.
const (
	sealedSession = "session1"
	sealedState   = "state2"
)

// seal makes a value into text that only this grant can bring back unchanged.
func (r *request) seal(purpose string, value []byte) string {
	body := base64.RawURLEncoding.EncodeToString(value)
	return body + "." + r.signature(purpose, body)
}

// unseal returns nothing for text that seal did not make for this grant.
func (r *request) unseal(purpose, text string) rawjson.Value {
	body, signature, _ := strings.Cut(text, ".")
	if !hmac.Equal([]byte(signature), []byte(r.signature(purpose, body))) {
		return nil
	}
	value, _ := base64.RawURLEncoding.DecodeString(body) // we encoded it
	return value
}

func (r *request) signature(purpose, body string) string {
	mac := hmac.New(sha256.New, r.Key)
	mac.Write([]byte(purpose + "\x00" + r.grant.ID + "\x00" + body))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil)[:18])
}

// encrypt hides request state from the agent that carries it. An upstream's own state
// may hold its credential, and cannot be redacted, since it must come back unchanged.
func (e *Endpoint) encrypt(value rawjson.Value) []byte {
	return e.stateCipher().Seal(nil, nil, value, nil)
}

// decrypt returns nothing for what encrypt did not make.
func (e *Endpoint) decrypt(hidden []byte) rawjson.Value {
	value, _ := e.stateCipher().Open(nil, nil, hidden, nil)
	return value
}

func (e *Endpoint) stateCipher() cipher.AEAD {
	key := hmac.New(sha256.New, e.Key)
	key.Write([]byte("state key"))
	block, _ := aes.NewCipher(key.Sum(nil))        // the key has a valid length
	aead, _ := cipher.NewGCMWithRandomNonce(block) // and the block is AES
	return aead
}
