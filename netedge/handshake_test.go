package netedge

import (
	"bufio"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"strings"
	"testing"
	"time"
)

// fingerprinter answers a line with the fingerprints of the connection, as a stream of it has them.
type fingerprinter struct{ lines }

func (fingerprinter) Serve(c *Conn) Next {
	c.Discard(len(c.Buffered()))
	var answer []byte
	c.Spawn(func(stream *Conn) {
		answer = fmt.Appendf(nil, "%s %s %t\n", stream.JA4(), stream.SteadyJA4(), stream.JA4() == nil)
		c.Signal()
	})
	for answer == nil && c.Wait(0, Never) == nil {
	}
	_, _ = c.Send(answer)
	return KeepAlive
}

func TestFingerprints(t *testing.T) {
	newRig(t, Options{Loops: 1}, Rules{Protocol: fingerprinter{}}).dial("127.0.0.1", "\n").expect("  true\n")

	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	must(t, err)
	r := newRig(t, Options{Loops: 1}, Rules{Protocol: fingerprinter{}, Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}})
	config := &tls.Config{InsecureSkipVerify: true, ServerName: "app.example", NextProtos: []string{"http/1.1"}, ClientSessionCache: tls.NewLRUClientSessionCache(1)}
	visit := func() (exact, steady string) {
		client := tls.Client(r.dial("127.0.0.1", "").TCPConn, config)
		_, err := fmt.Fprintln(client)
		must(t, err)
		_, err = fmt.Fscan(bufio.NewReader(client), &exact, &steady)
		must(t, err)
		return exact, steady
	}
	first, firstSteady := visit()
	resumed, resumedSteady := visit()
	if !strings.HasPrefix(first, "t13d") || first[8:11] != "h1_" || first == resumed || firstSteady != resumedSteady {
		t.Errorf("first %s (steady %s), resumed %s (steady %s)", first, firstSteady, resumed, resumedSteady)
	}
}
