package record

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"hash"

	"golang.org/x/crypto/chacha20poly1305"
)

type suite struct {
	hash    func() hash.Hash
	keySize int
	aead    func(key []byte) (cipher.AEAD, error)
}

var suites = map[uint16]*suite{
	tls.TLS_AES_128_GCM_SHA256:       {sha256.New, 16, newGCM},
	tls.TLS_AES_256_GCM_SHA384:       {sha512.New384, 32, newGCM},
	tls.TLS_CHACHA20_POLY1305_SHA256: {sha256.New, 32, chacha20poly1305.New},
}

func newGCM(key []byte) (cipher.AEAD, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCM(block)
}

// expand is HKDF-Expand-Label without a context (RFC 8446 §7.1).
func (s *suite) expand(secret []byte, label string, size int) []byte {
	const prefix = "tls13 "
	key, err := hkdf.Expand(s.hash, secret, string([]byte{0, byte(size), byte(len(prefix) + len(label))})+prefix+label+"\x00", size)
	if err != nil {
		panic(fmt.Sprint("record: ", err)) // the sizes are the suite's own
	}
	return key
}

// keys protect one direction.
type keys struct {
	suite     *suite
	secret    []byte
	aead      cipher.AEAD
	sequence  uint64
	iv, nonce [12]byte
}

func (k *keys) use(s *suite, secret []byte) (err error) {
	*k = keys{suite: s, secret: secret, iv: [12]byte(s.expand(secret, "iv", len(k.iv)))}
	k.aead, err = s.aead(s.expand(secret, "key", s.keySize))
	return err
}

// update moves on to the next secret (§7.2).
func (k *keys) update() error {
	return k.use(k.suite, k.suite.expand(k.secret, "traffic upd", len(k.secret)))
}

// nextNonce is that of §5.3. No connection lives to use up 2⁶⁴ of them.
func (k *keys) nextNonce() []byte {
	k.nonce = k.iv
	binary.BigEndian.PutUint64(k.nonce[4:], binary.BigEndian.Uint64(k.iv[4:])^k.sequence)
	k.sequence++
	return k.nonce[:]
}
