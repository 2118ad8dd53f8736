package netedge

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"io"
	"math/rand/v2"
	"net"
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
	r := newRig(t, Options{Loops: 1}, Rules{Certificates: selfSigned(t)})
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

// echo sends back what it reads, in pieces of any size, and closes when the client does.
type echo struct{ lines }

func (echo) Scan(data []byte, _ int) HeadState {
	if len(data) == 0 {
		return HeadAbsent
	}
	return HeadWhole
}

func (echo) Serve(c *Conn) Next {
	random, buffer := rand.New(rand.NewPCG(1, 1)), make([]byte, 1<<17)
	for unsent := []byte(nil); ; {
		var n int
		var err error
		if len(unsent) == 0 {
			n, err = c.Read(buffer[:1+random.IntN(1<<random.IntN(17))])
			unsent = buffer[:n]
		} else {
			n, err = c.Send(unsent)
			unsent = unsent[n:]
		}
		if errors.Is(err, io.EOF) {
			return Close
		}
		if err != nil && !errors.Is(err, ErrAgain) || n == 0 && c.Wait(0, Never) != nil {
			return Abort
		}
	}
}

// choppy writes in pieces that have nothing to do with records.
type choppy struct {
	net.Conn
	random *rand.Rand
}

func (c choppy) Write(p []byte) (written int, err error) {
	for err == nil && written < len(p) {
		var n int
		n, err = c.Conn.Write(p[written:min(len(p), written+1+c.random.IntN(1<<c.random.IntN(16)))])
		written += n
	}
	return written, err
}

func TestBytesCrossTLSWholeHoweverTheyAreCut(t *testing.T) {
	r := newRig(t, Options{Loops: 1}, Rules{Protocol: echo{}, Certificates: selfSigned(t)})
	configs := map[string]*tls.Config{
		"TLS 1.3": browser(), "TLS 1.2": browser(), "without a ticket": {InsecureSkipVerify: true},
	}
	configs["TLS 1.2"].MaxVersion = tls.VersionTLS12
	for name, config := range configs {
		t.Run(name, func(t *testing.T) {
			t.Parallel() // so that they share the loop's buffers
			random, text := rand.New(rand.NewPCG(uint64(len(name)), 1)), make([]byte, 2<<20)
			_, _ = rand.NewChaCha8([32]byte{name[len(name)-1]}).Read(text)
			client := tls.Client(choppy{r.dial("127.0.0.1", "").TCPConn, random}, config)
			must(t, client.Handshake())
			sent := make(chan error)
			go func() {
				_, err := choppy{client, random}.Write(text)
				sent <- errors.Join(err, client.CloseWrite())
			}()
			got, err := io.ReadAll(client)
			if err := errors.Join(err, <-sent); err != nil || !bytes.Equal(got, text) {
				t.Errorf("%v after %d bytes", err, len(got))
			}
		})
	}
}

// parting answers a line, and closes.
type parting struct{ lines }

func (p parting) Serve(c *Conn) Next {
	p.lines.Serve(c)
	return Close
}

func TestALastReplyAndItsEndAreOnePacket(t *testing.T) {
	for _, withoutRing := range []bool{false, true} {
		client := newRig(t, Options{Loops: 1, withoutRing: withoutRing}, Rules{Protocol: parting{}}).dial("127.0.0.1", "")
		raw, err := client.SyscallConn()
		must(t, err)
		client.send("\n")
		client.expect("127.0.0.1\n").expectEnd()
		// The other two are the SYN, and the acknowledgement of the request.
		must(t, raw.Control(func(fd uintptr) {
			if info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err != nil || info.Segs_in > 3 {
				t.Errorf("the reply and its FIN came apart: %+v, %v", info, err)
			}
		}))
	}
}
