package netedge

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// recordWriter seals TLS 1.3 records by hand, as crypto/tls never asks for new keys.
type recordWriter struct {
	t          *testing.T
	secret, iv []byte
	aead       cipher.AEAD
	sequence   byte
}

func (w *recordWriter) expand(label string, size int) []byte {
	info := string([]byte{0, byte(size), byte(len("tls13 ") + len(label))}) + "tls13 " + label + "\x00"
	key, err := hkdf.Expand(sha256.New, w.secret, info, size)
	must(w.t, err)
	return key
}

func (w *recordWriter) use(secret []byte) {
	w.secret, w.sequence = secret, 0
	block, err := aes.NewCipher(w.expand("key", 16))
	must(w.t, err)
	w.aead, err = cipher.NewGCM(block)
	must(w.t, err)
	w.iv = w.expand("iv", 12)
}

// seal takes content that ends with its type.
func (w *recordWriter) seal(dst []byte, content string) []byte {
	header, nonce := []byte{23, 3, 3, 0, byte(len(content) + w.aead.Overhead())}, bytes.Clone(w.iv)
	nonce[len(nonce)-1] ^= w.sequence
	w.sequence++
	return w.aead.Seal(append(dst, header...), nonce, []byte(content), header)
}

func TestUnreadKeyUpdatesDoNotPileUp(t *testing.T) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, &key.PublicKey, key)
	must(t, err)
	r := newRig(t, Options{Loops: 1}, Rules{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}})
	wire := r.dial("127.0.0.1", "")
	must(t, wire.SetReadBuffer(32<<10))
	var secrets strings.Builder
	client := tls.Client(wire.TCPConn, &tls.Config{InsecureSkipVerify: true, KeyLogWriter: &secrets}) //nolint:gosec // our own certificate
	must(t, client.Handshake())
	if client.ConnectionState().CipherSuite != tls.TLS_AES_128_GCM_SHA256 {
		t.Skip("this processor prefers another cipher")
	}
	r.onEachLoop(func(l *loop) {
		for c := range l.clients {
			_ = unix.SetsockoptInt(int(c.stream.FD), unix.SOL_SOCKET, unix.SO_SNDBUF, 16<<10) // a larger one only takes longer
		}
	})
	_, line, _ := strings.Cut(secrets.String(), "CLIENT_TRAFFIC_SECRET_0")
	secret, err := hex.DecodeString(strings.Fields(line)[1])
	must(t, err)
	w := &recordWriter{t: t}
	w.use(secret)

	const asData, keyUpdate = "\x17", "\x18\x00\x00\x01\x01\x16"
	records, rounds := w.seal(nil, "upload\n"+asData), 0
	for ; err == nil && rounds < 6000; rounds++ {
		for range 8 {
			records = w.seal(records, keyUpdate)
			w.use(w.expand("traffic upd", sha256.Size))
		}
		if records = w.seal(records, "x"+asData); rounds%50 == 0 {
			_, err = wire.Write(records)
			records = records[:0]
			r.Census()
		}
	}
	if err == nil || errors.Is(err, os.ErrDeadlineExceeded) || rounds < 100 {
		t.Fatalf("after %d rounds: %v, want a reset once the answers have piled up", rounds, err)
	}
}
