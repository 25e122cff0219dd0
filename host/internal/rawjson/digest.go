package rawjson

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"

	"github.com/go-json-experiment/json/jsontext"
)

// Canonical is v with sorted keys and one spelling of each string. Numbers keep
// their digits: rounding would make two large ones equal.
func (v Value) Canonical() Value {
	text := jsontext.Value(bytes.Clone(v))
	if len(text) > 0 {
		// Parse has checked it.
		_ = text.Canonicalize(jsontext.CanonicalizeRawInts(false), jsontext.CanonicalizeRawFloats(false))
	}
	return Value(text)
}

// Digest identifies a sequence of values, however their keys are ordered.
func Digest(values ...Value) string {
	hash := sha256.New()
	for _, v := range values {
		hash.Write(v.Canonical())
		hash.Write([]byte{'\n'})
	}
	return hex.EncodeToString(hash.Sum(nil))
}
