// Package seal signs the short values that the shield gives to browsers. It allocates nothing.
package seal

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
)

const (
	// MaxPayload is the most that one value can hold.
	MaxPayload = 512
	// SignatureSize is what a signature adds, in bytes.
	SignatureSize = 12

	// shortData is the most that fits one block of SHA-256 beside the key and a length.
	shortData = 30
)

// Key signs for one purpose. Nodes that share the secret have the same keys.
type Key [24]byte

// NewKey derives a key. The purpose names the format and its version.
func NewKey(secret []byte, purpose string) Key {
	mac := hmac.New(sha256.New, secret)
	mac.Write([]byte(purpose))
	return Key(mac.Sum(nil))
}

// Sum is a keyed hash. For short data it needs one block of SHA-256 where HMAC needs four. The input
// states its length and the digest is cut, so it cannot be extended.
func (k *Key) Sum(data []byte) [SignatureSize]byte {
	input := append(make([]byte, 0, sha256.BlockSize), k[:]...)
	if len(data) <= shortData {
		input = append(append(input, byte(len(data))), data...)
	} else {
		digest := sha256.Sum256(data)
		input = append(append(input, shortData+1), digest[:]...)
	}
	sum := sha256.Sum256(input)
	return [SignatureSize]byte(sum[:])
}

// Append writes the payload and its signature in base64url.
func (k *Key) Append(dst, payload []byte) []byte {
	signature := k.Sum(payload)
	signed := append(make([]byte, 0, MaxPayload+SignatureSize), payload...)
	return base64.RawURLEncoding.AppendEncode(dst, append(signed, signature[:]...))
}

// Open decodes the text after the prefix into room, and returns the payload if this key signed it. room
// must hold the payload and the signature.
func (k *Key) Open(room, text []byte, prefix string) (payload []byte, ok bool) {
	text, ok = bytes.CutPrefix(text, []byte(prefix))
	if !ok || base64.RawURLEncoding.DecodedLen(len(text)) > len(room) {
		return nil, false
	}
	n, err := base64.RawURLEncoding.Decode(room, text)
	if err != nil || n < SignatureSize {
		return nil, false
	}
	payload = room[:n-SignatureSize]
	want := k.Sum(payload)
	return payload, subtle.ConstantTimeCompare(room[len(payload):n], want[:]) == 1
}
