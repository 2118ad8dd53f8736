package l7_test

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"seawall/netedge"
)

// sized answers /N with N bytes, and takes any upload.
func sized(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	size, _ := strconv.Atoi(r.URL.Path[1:])
	w.Header().Set("Content-Length", strconv.Itoa(size))
	for piece := make([]byte, 64<<10); size > 0; size -= len(piece) {
		if _, err := w.Write(piece[:min(size, len(piece))]); err != nil {
			return
		}
	}
}

// settle waits until the kernel's buffers have filled. Nothing tells when that is; a wait that is too
// short only weakens a test.
func (s *site) settle() {
	for end := time.Now().Add(100 * time.Millisecond); time.Now().Before(end); {
		s.edge.Census()
	}
}

// download begins one that is too large for the kernel's buffers.
func (s *site) download(source string) *peer {
	client := s.dialFrom(source)
	must(s.t, client.SetReadBuffer(64<<10))
	client.send(fmt.Sprintf("GET /%d HTTP/1.1\r\nHost: a\r\n\r\n", 16<<20))
	client.head()
	return client
}

func (p *peer) skip(n int64) {
	p.t.Helper()
	_, err := io.CopyN(io.Discard, p.reader, n)
	must(p.t, err)
}

func TestMovingDownloadOutlastsAnIdleConnection(t *testing.T) {
	s := newSite(t, serve(t, sized), oneLoop, func(s *setup) { s.maxConns = 2 })
	reader, idle := s.download("127.0.0.2"), s.dialFrom("127.0.0.3")
	idle.ask(get).is(t, 200)
	s.settle()
	s.advance(500 * time.Millisecond)
	reader.skip(256 << 10) // too little for the kernel to ask for more
	s.settle()
	s.ask(get).is(t, 200)
	reader.skip(16<<20 - 256<<10)
	idle.expectEnd()
}

func TestSmallReplyPassesALargeOneOnItsConnection(t *testing.T) {
	s := newSite(t, serve(t, sized), withTLS(t))
	f := s.dialH2("127.0.0.1", http2.Setting{ID: http2.SettingInitialWindowSize, Val: 1 << 30})
	f.open(1, true, h2Head("GET", "/8000000"))
	f.expect("200")
	s.settle()
	f.open(3, true, h2Head("GET", "/100"))
	f.expect("200")
	for turn := 0; turn < 10; turn++ {
		_ = f.WriteWindowUpdate(1, 16<<10)
		_ = f.WriteWindowUpdate(0, 16<<10)
		frame, err := f.ReadFrame()
		if must(t, err); frame.Header().StreamID == 3 {
			return
		}
	}
	t.Error("the small reply waits for the end of the large one")
}

func TestStreamIsNotChargedForWaitingItsTurn(t *testing.T) {
	s := newSite(t, serve(t, sized), withTLS(t), func(s *setup) { s.rules.MinRate, s.rules.MinRateGrace = 32<<10, time.Second })
	f := s.dialH2("127.0.0.1", http2.Setting{ID: http2.SettingInitialWindowSize, Val: 1 << 30})
	_ = f.WriteWindowUpdate(0, 1<<30)
	const streams, size = 60, 300_000
	for i := range uint32(streams) {
		f.open(2*i+1, true, h2Head("GET", "/"+strconv.Itoa(size)))
	}
	s.settle()
	for got, seconds := 0, 0; got < streams*size; {
		frame, err := f.ReadFrame()
		must(t, err)
		switch frame := frame.(type) {
		case *http2.RSTStreamFrame:
			t.Fatalf("a stream was cut after %d s", seconds)
		case *http2.DataFrame:
			if got += len(frame.Data()); got > seconds*(512<<10) {
				seconds++
				s.advance(time.Second)
			}
		}
	}
}

func TestHTTP2ConnectionIsNotIdleWhileItsReplyIsUnread(t *testing.T) {
	s := newSite(t, serve(t, sized), withTLS(t), oneLoop, func(s *setup) { s.maxConns = 3 })
	f := s.dialH2("127.0.0.2", http2.Setting{ID: http2.SettingInitialWindowSize, Val: 1 << 30})
	_ = f.WriteWindowUpdate(0, 1<<30)
	const size = 600_000
	f.open(1, true, h2Head("GET", "/"+strconv.Itoa(size)))
	f.expect("200")
	s.settle()
	for range 3 {
		askOver(t, s.dialTLS(s.clientTLS()), get)
	}
	for got := 0; got < size; {
		_ = f.WriteWindowUpdate(0, 1)
		frame, err := f.ReadFrame()
		must(t, err)
		if data, ok := frame.(*http2.DataFrame); ok {
			got += len(data.Data())
		}
	}
}

func TestSlowTLSUpstreamIsNotTheUploadersFault(t *testing.T) {
	goOn := make(chan struct{})
	origin := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		<-goOn
		sized(w, r)
	}))
	origin.TLS = &tls.Config{}
	origin.StartTLS()
	t.Cleanup(origin.Close)
	s := newSite(t, "", streamBodies, func(s *setup) {
		s.Default.MaxBody, s.Default.RiskSize = 0, 0
		s.Upstreams["default"] = netedge.UpstreamOptions{
			Servers: []string{origin.URL}, RootCAs: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: origin.Certificate().Raw}),
		}
	})
	const pieces = 600
	client, piece := s.dial(), strings.Repeat("x", 16<<10)
	client.send(fmt.Sprintf("POST /0 HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n", pieces*len(piece)))
	s.settle()
	sent := 0
	for ; sent < pieces*2/3; sent++ {
		must(t, client.SetWriteDeadline(time.Now().Add(100*time.Millisecond)))
		if n, err := io.WriteString(client, piece); err != nil {
			piece = piece[n:] + strings.Repeat(piece, pieces-sent-1)
			sent = pieces - 1
			break
		}
		s.edge.Census() // each piece is passed on alone, so none is left queued
	}
	s.advance(30 * time.Second)
	close(goOn)
	must(t, client.SetWriteDeadline(time.Now().Add(patience)))
	client.ask(strings.Repeat(piece, pieces-sent)).is(t, 200)
}
