package l7_test

import (
	"bufio"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"runtime"
	"testing"
	"time"

	"seawall/netedge"
)

func (s *site) dialTLS(config *tls.Config) *tls.Conn {
	s.t.Helper()
	conn := tls.Client(s.dial().TCPConn, config)
	must(s.t, conn.Handshake())
	return conn
}

func askOver(t *testing.T, conn net.Conn, request string) *bufio.Reader {
	t.Helper()
	_, err := io.WriteString(conn, request)
	must(t, err)
	reader := bufio.NewReader(conn)
	response, err := http.ReadResponse(reader, nil)
	must(t, err)
	must(t, response.Body.Close())
	return reader
}

func TestCertificateByNameAndResumption(t *testing.T) {
	s := newSite(t, serve(t, echo), withTLS(t), func(s *setup) {
		s.rules.Certificates = append(s.rules.Certificates, certificate(t, "*.other.example"))
	})
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		for _, name := range []string{"app.example", "WWW.other.example"} {
			config := s.clientTLS()
			config.ServerName, config.MaxVersion, config.ClientSessionCache = name, version, tls.NewLRUClientSessionCache(1)
			askOver(t, s.dialTLS(config), get)
			s.reload(func(*setup) {})
			if state := s.dialTLS(config).ConnectionState(); !state.DidResume || state.Version != version {
				t.Errorf("%s, %s: not resumed after a reload", name, tls.VersionName(version))
			}
		}
	}
	old := s.clientTLS()
	old.MinVersion, old.MaxVersion = tls.VersionTLS10, tls.VersionTLS11
	if tls.Client(s.dial().TCPConn, old).Handshake() == nil {
		t.Error("TLS 1.1 is accepted")
	}
	plain := s.dial()
	plain.send(get)
	plain.expectEnd()
}

// helloOnly is a client's side that sends its ClientHello and then nothing.
type helloOnly struct {
	net.Conn
	part func([]byte) []byte
}

func (h helloOnly) Write(p []byte) (int, error) {
	_, err := h.Conn.Write(h.part(p))
	return 0, errors.Join(err, io.ErrClosedPipe)
}

func TestStalledHandshakes(t *testing.T) {
	s := newSite(t, serve(t, echo), withTLS(t), func(s *setup) { s.maxConns = 40 })
	stall := func(part func([]byte) []byte) {
		for range 40 {
			_ = tls.Client(helloOnly{s.dialFrom("127.0.0.2").TCPConn, part}, s.clientTLS()).Handshake()
			s.advance(10 * time.Millisecond)
		}
	}
	before := runtime.NumGoroutine()
	stall(func(hello []byte) []byte { return hello[:len(hello)-1] })
	if grown := runtime.NumGoroutine() - before; grown > 0 || s.edge.Census().Heads != 40 {
		t.Errorf("unfinished hellos have %d goroutines; %+v", grown, s.edge.Census())
	}
	stall(func(hello []byte) []byte { return hello })
	s.advance(time.Second)
	askOver(t, s.dialTLS(s.clientTLS()), get)
	s.advance(10 * time.Second)
	s.until("only the honest client is left", func(c netedge.Census) bool { return c.Heads == 0 && c.Idle == 1 })
}

func TestWebSocketOverTLSAndAfterAProxyHeader(t *testing.T) {
	origin := newRawOrigin(t)
	s := newSite(t, origin.address(), withTLS(t), trustLoopback, func(s *setup) { s.rules.ProxyProtocol = true })
	wire := s.dial()
	wire.send("PROXY TCP4 203.0.113.7 192.0.2.1 1 443\r\n")
	client := tls.Client(wire.TCPConn, s.clientTLS())
	_, err := io.WriteString(client, handshake)
	must(t, err)
	upstream := origin.next("/ws")
	upstream.send("HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\n")
	reader := askOver(t, client, "")

	data := noise(8 << 20)
	go func() {
		_, _ = io.WriteString(client, data)
		_ = client.CloseWrite()
	}()
	go func() {
		_, _ = io.Copy(upstream.TCPConn, upstream.reader)
		upstream.Close()
	}()
	if echoed, err := io.ReadAll(reader); err != nil || string(echoed) != data {
		t.Fatalf("%d bytes came back, %v", len(echoed), err)
	}
}
