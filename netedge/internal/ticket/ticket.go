// Package ticket seals TLS sessions for their clients to keep. Whoever has the same secret can open them.
//
// Version 1 is the byte 1, a nonce, and then under XChaCha20-Poly1305 the standing and the session.
// The version and the server's name are authenticated with it. Nonces of that size never repeat, however many nodes draw them.
package ticket

import (
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"time"

	"golang.org/x/crypto/chacha20poly1305"

	"seawall/counters"
)

const (
	version    = 1
	headerSize = 1 + chacha20poly1305.NonceSizeX
	// The text begins with the line, the second of issue, and a byte for Settled. Numbers are big-endian.
	standingSize = 8 + 8 + 1
	// lifetime is the one that crypto/tls gives to its sessions.
	lifetime = 7 * 24 * time.Hour
)

// Standing passes from a ticket to the one that its use earns.
type Standing struct {
	// Line is a hash of the address that made the full handshake from which the ticket descends.
	Line uint64
	// Settled is set if the client has been here in calm times.
	Settled bool
}

// Key is safe for concurrent use.
type Key struct{ aead cipher.AEAD }

// NewKey derives one from the secret, or makes one up if that is empty.
func NewKey(secret []byte) Key {
	if len(secret) == 0 {
		secret = []byte(rand.Text())
	}
	// Both fail only for a wrong size.
	key, _ := hkdf.Key(sha256.New, secret, nil, "seawall session ticket v1", chacha20poly1305.KeySize)
	aead, _ := chacha20poly1305.NewX(key)
	return Key{aead}
}

func boundTo(serverName string) []byte { return append([]byte{version}, serverName...) }

// Seal makes a ticket that is good for one name.
func (k Key) Seal(serverName string, standing Standing, session []byte, now counters.Instant) []byte {
	sealed := make([]byte, headerSize, headerSize+standingSize+len(session)+k.aead.Overhead())
	sealed[0] = version
	_, _ = rand.Read(sealed[1:])
	settled := byte(0)
	if standing.Settled {
		settled = 1
	}
	text := binary.BigEndian.AppendUint64(sealed[headerSize:], standing.Line)
	text = binary.BigEndian.AppendUint64(text, uint64(time.Duration(now)/time.Second))
	text = append(append(text, settled), session...)
	return k.aead.Seal(sealed, sealed[1:], text, boundTo(serverName))
}

// Open reports false for anything that Seal did not make with this key and name, and for a ticket that has expired.
func (k Key) Open(serverName string, sealed []byte, now counters.Instant) (standing Standing, session []byte, ok bool) {
	if len(sealed) < headerSize || sealed[0] != version {
		return standing, nil, false
	}
	text, err := k.aead.Open(nil, sealed[1:headerSize], sealed[headerSize:], boundTo(serverName))
	if err != nil || len(text) < standingSize || time.Duration(now)-time.Duration(binary.BigEndian.Uint64(text[8:]))*time.Second > lifetime {
		return standing, nil, false
	}
	return Standing{binary.BigEndian.Uint64(text), text[standingSize-1] == 1}, text[standingSize:], true
}
