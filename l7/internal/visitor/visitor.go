// Package visitor makes and checks the signed cookie that tells anonymous browsers apart.
//
// The cookie is a version, a random name and its signature. It says nothing about the person.
package visitor

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"encoding/binary"
	"math/rand/v2"

	"seawall/l7/internal/wire"
)

// CookieName is the cookie's name.
const CookieName = "seawall_visitor"

const (
	version  = "1."
	nameSize = 16
	year     = 365 * 24 * 60 * 60 // in seconds
)

// Name tells one visitor from another.
type Name [nameSize]byte

// NewName returns a random name. It need only be unique, as it is worth nothing without its signature.
func NewName() (name Name) {
	binary.LittleEndian.PutUint64(name[:8], rand.Uint64())
	binary.LittleEndian.PutUint64(name[8:], rand.Uint64())
	return name
}

// Signer holds a key that is derived from the secret, and used for nothing else.
type Signer struct{ key [sha256.Size]byte }

// NewSigner returns the same signer on every node that has the secret.
func NewSigner(secret []byte) *Signer {
	mac := hmac.New(sha256.New, secret)
	mac.Write([]byte(CookieName + version))
	return &Signer{[sha256.Size]byte(mac.Sum(nil))}
}

// sign needs one block of SHA-256 where HMAC needs more. The input has a fixed length and the digest
// is cut, so it cannot be extended.
func (s *Signer) sign(name Name) (signed [2 * nameSize]byte) {
	var input [sha256.Size + nameSize]byte
	copy(input[copy(input[:], s.key[:]):], name[:])
	sum := sha256.Sum256(input[:])
	copy(signed[copy(signed[:], name[:]):], sum[:])
	return signed
}

// Read returns the name in a cookie's value, if this signer made it.
func (s *Signer) Read(value []byte) (name Name, ok bool) {
	var got [2 * nameSize]byte
	value, ok = bytes.CutPrefix(value, []byte(version))
	if !ok || len(value) != base64.RawURLEncoding.EncodedLen(len(got)) {
		return Name{}, false
	}
	if _, err := base64.RawURLEncoding.Decode(got[:], value); err != nil {
		return Name{}, false
	}
	name = Name(got[:nameSize])
	want := s.sign(name)
	return name, subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

// AppendField appends the Set-Cookie line that gives a browser the name for a year.
func (s *Signer) AppendField(dst []byte, name Name, secure bool) []byte {
	signed := s.sign(name)
	dst = base64.RawURLEncoding.AppendEncode(append(dst, "Set-Cookie: "+CookieName+"="+version...), signed[:])
	return wire.EndCookie(dst, year, "", secure)
}
