package oauth

import (
	"crypto/sha256"
	"encoding/base64"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/toolgate-mcp/toolgate/host/internal/authn/sign"
	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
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

// signer is the key for values that clients carry, which it writes as their kind and signed JSON.
type signer []byte

func (s signer) sign(k kind, value any) string {
	return string(k) + sign.Signer{Key: s, Size: sha256.Size}.Sign(string(k), rawjson.Encode(value))
}

// open reports whether text came from sign, and parses nothing that did not.
func (s signer) open(k kind, text string, into any) bool {
	rest, ofKind := strings.CutPrefix(text, string(k))
	data, signed := sign.Signer{Key: s, Size: sha256.Size}.Open(string(k), rest)
	return ofKind && signed && json.Unmarshal(data, into) == nil
}

// digest is how secrets are stored, and is also PKCE's S256.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}
