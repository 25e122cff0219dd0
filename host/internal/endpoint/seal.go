package endpoint

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"

	"github.com/toolgate-mcp/toolgate/host/internal/authn/sign"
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
	return r.signer().Sign(purpose+"\x00"+r.grant.ID+"\x00", value)
}

// unseal returns nothing for text that seal did not make for this grant.
func (r *request) unseal(purpose, text string) rawjson.Value {
	value, _ := r.signer().Open(purpose+"\x00"+r.grant.ID+"\x00", text)
	return value
}

func (e *Endpoint) signer() sign.Signer { return sign.Signer{Key: e.Key, Size: 18} }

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
