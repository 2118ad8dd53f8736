// Package signature checks the HMAC-SHA256 signatures of webhooks.
//
// What the head claims is read first, so that a request with no well-formed signature costs no hashing.
// Digests are compared in constant time.
package signature

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"hash"
	"strings"
	"sync"

	"seawall/l7/internal/wire"
	"seawall/l7/policy"
)

const (
	// stripeTolerance, in seconds, bounds the replay of a recorded request.
	stripeTolerance = 300
	// maxDigests caps the signatures read from one request, which has several while a secret is being replaced.
	maxDigests = 8
)

// Scheme is one sender's way of signing.
type Scheme struct {
	header, prefix string
	stripe, base64 bool
	checks         sync.Pool
}

// New takes settings that have been validated.
func New(settings *policy.Signature) *Scheme {
	s := &Scheme{header: strings.ToLower(settings.Header), prefix: settings.Prefix, base64: settings.Encoding == "base64"}
	switch settings.Scheme {
	case "stripe":
		s.header, s.stripe = "stripe-signature", true
	case "github":
		s.header, s.prefix = "x-hub-signature-256", "sha256="
	}
	s.checks.New = func() any { return &Check{scheme: s, mac: hmac.New(sha256.New, settings.Secret)} }
	return s
}

// Check is one request's signature while the body is being written to it.
type Check struct {
	scheme  *Scheme
	mac     hash.Hash
	claimed [maxDigests][sha256.Size]byte
	count   int
	room    [2 * sha256.Size]byte
}

// Begin returns nil if the head alone shows that the signature is missing, malformed or stale.
func (s *Scheme) Begin(fields *wire.Fields, unixSeconds int64) *Check {
	for i := range fields.Len() {
		if !wire.EqualFold(fields.Name(i), s.header) {
			continue
		}
		c := s.checks.Get().(*Check)
		c.count = 0
		c.mac.Reset()
		if s.stripe {
			c.readStripe(fields.Value(i), unixSeconds)
		} else if digest, found := bytes.CutPrefix(fields.Value(i), []byte(s.prefix)); found {
			c.claim(wire.TrimSpace(digest))
		}
		if c.count > 0 {
			return c
		}
		c.Release()
	}
	return nil
}

// readStripe reads t=SECONDS,v1=DIGEST,v1=DIGEST. What is signed is the time, a dot and the body.
func (c *Check) readStripe(list []byte, now int64) {
	const maxDigits = 12
	var stamp []byte
	for item := []byte(nil); len(list) > 0; {
		item, list = wire.NextItem(list)
		switch key, value, _ := bytes.Cut(item, []byte{'='}); string(key) {
		case "t":
			stamp = value
		case "v1":
			c.claim(value)
		}
	}
	seconds, ok := wire.ParseNumber(stamp, 1<<40)
	if !ok || len(stamp) > maxDigits || max(now-seconds, seconds-now) > stripeTolerance {
		c.count = 0
		return
	}
	c.Add(append(append(c.room[:0], stamp...), '.'))
}

func (c *Check) claim(text []byte) {
	if c.count == maxDigests || len(text) > len(c.room) {
		return
	}
	var n int
	var err error
	switch {
	case !c.scheme.base64:
		n, err = hex.Decode(c.room[:], text)
	case bytes.ContainsAny(text, "-_"):
		n, err = base64.RawURLEncoding.Decode(c.room[:], bytes.TrimRight(text, "="))
	default:
		n, err = base64.RawStdEncoding.Decode(c.room[:], bytes.TrimRight(text, "="))
	}
	if err == nil && n == sha256.Size {
		copy(c.claimed[c.count][:], c.room[:])
		c.count++
	}
}

// Add takes the next piece of the body.
func (c *Check) Add(piece []byte) { c.mac.Write(piece) }

// Valid reports whether the body so far is what was signed.
func (c *Check) Valid() (valid bool) {
	sum := c.mac.Sum(c.room[:0])
	for i := range c.count {
		valid = hmac.Equal(sum, c.claimed[i][:]) || valid
	}
	return valid
}

// Release ends the use of c.
func (c *Check) Release() { c.scheme.checks.Put(c) }
