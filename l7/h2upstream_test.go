package l7_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"seawall/l7/policy"
	"seawall/netedge"
)

// serveH2C runs a net/http origin that speaks nothing but HTTP/2, with small windows.
func serveH2C(t testing.TB, handler http.HandlerFunc) string {
	server := httptest.NewUnstartedServer(handler)
	server.Config.Protocols = &http.Protocols{}
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Config.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 70 << 10}
	server.Start()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func changeUpstream(change func(*netedge.UpstreamOptions)) func(*setup) {
	return func(s *setup) {
		options := s.Upstreams["default"]
		change(&options)
		s.Upstreams = map[string]netedge.UpstreamOptions{"default": options}
	}
}

var overH2 = changeUpstream(func(o *netedge.UpstreamOptions) { o.HTTP2 = true })

// h2Server is one connection of an upstream that the test plays itself.
type h2Server struct {
	*framer
	conn *peer
}

func (o rawOrigin) acceptH2(settings ...http2.Setting) h2Server {
	o.t.Helper()
	conn := o.accept()
	conn.expect(http2.ClientPreface)
	server := h2Server{newFramer(o.t, struct {
		io.Reader
		io.Writer
	}{conn.reader, conn}), conn}
	must(o.t, server.WriteSettings(settings...))
	return server
}

// next describes the next frame that is not about settings or windows.
func (s h2Server) next() string {
	s.t.Helper()
	for {
		frame, err := s.ReadFrame()
		must(s.t, err)
		id, end := frame.Header().StreamID, ""
		if frame.Header().Flags.Has(http2.FlagDataEndStream) {
			end = " end"
		}
		switch frame := frame.(type) {
		case *http2.MetaHeadersFrame:
			return fmt.Sprint(id, " ", frame.PseudoValue("method"), " ", frame.PseudoValue("path"), end)
		case *http2.DataFrame:
			return fmt.Sprintf("%d data %s%s", id, frame.Data(), end)
		case *http2.RSTStreamFrame:
			return fmt.Sprint(id, " reset ", frame.ErrCode)
		case *http2.GoAwayFrame:
			return "away " + frame.ErrCode.String()
		case *http2.PingFrame:
			return "ping"
		}
	}
}

func (s h2Server) gets(frames ...string) {
	s.t.Helper()
	for _, want := range frames {
		if got := s.next(); got != want {
			s.t.Fatalf("the upstream got %.100q, want %.100q", got, want)
		}
	}
}

// getsNothing also shows that the proxy has seen all that was sent.
func (s h2Server) getsNothing() {
	s.t.Helper()
	must(s.t, s.WritePing(false, [8]byte{}))
	s.gets("ping")
}

func (s h2Server) answer(id uint32, body string) {
	s.open(id, false, []string{":status", "200"})
	must(s.t, s.WriteData(id, true, []byte(body)))
}

// scriptedH2 returns a proxy with one loop, and a client whose request has made it connect.
func scriptedH2(t *testing.T, request string, settings ...http2.Setting) (*site, rawOrigin, *peer, h2Server) {
	origin := newRawOrigin(t)
	s := newSite(t, origin.address(), overH2, oneLoop)
	client := s.dial()
	client.send(request)
	return s, origin, client, origin.acceptH2(settings...)
}

func TestEveryTransportReachesAnHTTP2Upstream(t *testing.T) {
	overEveryTransport(t, func(t *testing.T, open func(string, ...func(*setup)) visit) {
		long := strings.Repeat("x", 20<<10)
		v := open(serveH2C(t, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			w.Header().Set("Link", "</a.css>")
			w.WriteHeader(http.StatusEarlyHints)
			w.Header()["Set-Cookie"] = []string{"a=" + long, "b=" + long}
			w.Header().Set("Trailer", "X-Sum")
			fmt.Fprintln(w, r.Proto, r.Method, r.RequestURI, r.Host, r.Header["X-Real-Ip"], r.Header["Cookie"], string(body), r.Trailer.Get("X-Sum"))
			w.(http.Flusher).Flush()
			w.Header().Set("X-Sum", "down")
		}), overH2)
		request := v.request("PUT", "/@team%2Fpkg?p=a;b=c", unsized("body"))
		request.Header = http.Header{"Cookie": {"a=1; b=" + long}, "X-Real-Ip": {"1.1.1.1"}, "Expect": {"100-continue"}}
		request.Trailer = http.Header{"X-Sum": {"up"}}
		got := v.do(request).is(t, 200, "HTTP/2.0 PUT /@team%2Fpkg?p=a;b=c app.example [127.0.0.1] [a=1; b="+long+"] body up\n")
		if len(got.Header["Set-Cookie"]) != 2 || got.Trailer.Get("X-Sum") != "down" {
			t.Errorf("%d cookies, trailers %v", len(got.Header["Set-Cookie"]), got.Trailer)
		}
		if got = v.do(v.request("HEAD", "/", nil)).is(t, 200); got.body != "" {
			t.Error("HEAD has a body")
		}
	})
}

func TestBodiesShareAnHTTP2UpstreamConnection(t *testing.T) {
	overEveryTransport(t, func(t *testing.T, open func(string, ...func(*setup)) visit) {
		for _, mode := range bodyModes {
			var connections sync.Map
			v := open(serveH2C(t, func(w http.ResponseWriter, r *http.Request) {
				connections.Store(r.RemoteAddr, true)
				echo(w, r)
			}), mode, overH2, oneLoop)
			var all sync.WaitGroup
			for _, size := range []int{0, 1, 16 << 10, 70 << 10, 2 << 20} {
				body := noise(size)
				for _, reader := range []io.Reader{strings.NewReader(body), unsized(body)} {
					all.Go(func() {
						if got := v.do(v.request("POST", "/", reader)); got.body != body {
							t.Errorf("%d bytes came back as %d, with %s", size, len(got.body), got.Status)
						}
					})
				}
			}
			all.Wait()
			v.reload(func(*setup) {})
			v.do(v.request("GET", "/", nil)).is(t, 200)
			count := 0
			for range connections.Range {
				count++
			}
			if count != 1 {
				t.Errorf("%d connections", count)
			}
		}
	})
}

func TestAnUpstreamsWindowAndStreamLimitHold(t *testing.T) {
	s, origin, first, upstream := scriptedH2(t, post("abcdef"),
		http2.Setting{ID: http2.SettingInitialWindowSize, Val: 2}, http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: 1})
	upstream.gets("1 POST /", "1 data ab")
	upstream.getsNothing()
	must(t, upstream.WriteWindowUpdate(1, 1))
	upstream.gets("1 data c")
	must(t, upstream.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: 100}))
	upstream.gets("1 data def end")

	second := s.dial()
	second.send(get)
	other := origin.acceptH2()
	other.gets("1 GET / end")
	other.answer(1, "second")
	second.reply().is(t, 200, "second")
	upstream.answer(1, "first")
	first.reply().is(t, 200, "first")

	second.send(get)
	upstream.gets("3 GET / end")
	s.advance(15 * time.Second)
	other.gets("away NO_ERROR")
	other.conn.expectEnd()
}

func TestARequestThatWasNotBegunIsSentAgain(t *testing.T) {
	s, origin, client, upstream := scriptedH2(t, post("pay"))
	upstream.gets("1 POST /", "1 data pay end")
	must(t, upstream.WriteRSTStream(1, http2.ErrCodeRefusedStream))
	upstream.gets("3 POST /", "3 data pay end")

	late := s.dial()
	late.send(post("late"))
	upstream.gets("5 POST /", "5 data late end")
	must(t, upstream.WriteGoAway(3, http2.ErrCodeNo, nil))
	successor := origin.acceptH2()
	successor.gets("1 POST /", "1 data late end")
	successor.answer(1, "new")
	late.reply().is(t, 200, "new")
	upstream.answer(3, "old")
	client.reply().is(t, 200, "old")
	upstream.gets("away NO_ERROR")

	late.send(get)
	for id := uint32(3); id <= 19; id += 2 {
		successor.gets(fmt.Sprint(id, " GET / end"))
		must(t, successor.WriteRSTStream(id, http2.ErrCodeRefusedStream))
	}
	late.reply().is(t, 502)
}

func TestALongBodyIsNotKeptForSendingAgain(t *testing.T) {
	_, _, client, upstream := scriptedH2(t, post(strings.Repeat("x", 200<<10)), http2.Setting{ID: http2.SettingInitialWindowSize, Val: 1 << 20})
	must(t, upstream.WriteWindowUpdate(0, 1<<20))
	for !strings.HasSuffix(upstream.next(), " end") {
		continue
	}
	must(t, upstream.WriteRSTStream(1, http2.ErrCodeRefusedStream))
	client.reply().is(t, 502)
	upstream.getsNothing()
}

func TestOnlyAHarmlessRequestOutlivesItsHTTP2Connection(t *testing.T) {
	s, origin, reader, upstream := scriptedH2(t, get)
	upstream.gets("1 GET / end")
	payer := s.dial()
	payer.send(post("pay"))
	upstream.gets("3 POST /", "3 data pay end")
	upstream.conn.Close()
	payer.reply().is(t, 502)
	upstream = origin.acceptH2()
	upstream.gets("1 GET / end")
	upstream.answer(1, "ok")
	reader.reply().is(t, 200, "ok")
	upstream.getsNothing()
}

func TestStreamsToAnUpstreamAreCancelledBothWays(t *testing.T) {
	s, origin, client, upstream := scriptedH2(t, get)
	upstream.gets("1 GET / end")
	must(t, client.SetLinger(0))
	client.Close()
	upstream.gets("1 reset CANCEL")
	upstream.answer(1, "too late")

	client = s.dial()
	client.send(get)
	upstream.gets("3 GET / end")
	upstream.open(3, false, []string{":status", "200"})
	must(t, upstream.WriteData(3, false, []byte("half")))
	must(t, upstream.WriteRSTStream(3, http2.ErrCodeInternal))
	if rest, _ := client.rest(); !strings.HasSuffix(rest, "half\r\n") {
		t.Errorf("a reply that was cut ends as %q", rest)
	}

	// A connection that has been silent for long is given up with the request.
	client = s.dial()
	client.send(get)
	upstream.gets("5 GET / end")
	s.advance(time.Minute)
	client.reply().is(t, 504)
	upstream.gets("5 reset CANCEL", "away NO_ERROR")
	client.send(get)
	origin.acceptH2().gets("1 GET / end")
}

func TestAnEarlyReplyOfAnHTTP2UpstreamIsKept(t *testing.T) {
	_, _, client, upstream := scriptedH2(t, post("abcdef"), http2.Setting{ID: http2.SettingInitialWindowSize})
	upstream.gets("1 POST /")
	upstream.open(1, false, []string{":status", "413"})
	must(t, upstream.WriteData(1, true, []byte("too much")))
	must(t, upstream.WriteRSTStream(1, http2.ErrCodeNo))
	upstream.conn.Close()
	client.reply().is(t, 413, "too much")
}

func TestAMalformedHTTP2ReplyEndsOnlyItsStream(t *testing.T) {
	s, _, client, upstream := scriptedH2(t, get)
	id := uint32(1)
	for _, fields := range [][]string{
		{"x", "1"}, {":status", "20"}, {":status", "101"}, {":status", "103"}, {":status", "200", ":path", "/"}, {":status", "200", "X", "1"},
		{":status", "200", "x", "1\r\nset-cookie: a"}, {":status", "200", "transfer-encoding", "chunked"}, {":status", "200", "content-length", "1"},
		{":status", "200", "content-length", "0", "content-length", "0"},
	} {
		upstream.gets(fmt.Sprint(id, " GET / end"))
		upstream.open(id, true, fields)
		upstream.gets(fmt.Sprint(id, " reset PROTOCOL_ERROR"))
		client.reply().is(t, 502)
		client.send(get)
		id += 2
	}
	upstream.gets(fmt.Sprint(id, " GET / end"))
	upstream.open(id, false, []string{":status", "200", "content-length", "02"})
	client.expect("HTTP/1.1 200 OK\r\ncontent-length: 2\r\n")
	client.head()
	must(t, upstream.WriteData(id, true, []byte("okHTTP/1.1 200 OK\r\n\r\n")))
	client.expectEnd()
	client.Close()
	s.untilEmpty()
}

func TestASlowClientHoldsUpOnlyItsOwnStream(t *testing.T) {
	var written atomic.Int64
	s := newSite(t, serveH2C(t, func(w http.ResponseWriter, r *http.Request) {
		for piece := make([]byte, 16<<10); r.URL.Path == "/endless"; written.Add(int64(len(piece))) {
			if _, err := w.Write(piece); err != nil {
				return
			}
		}
	}), overH2, oneLoop, withTLS(t), func(s *setup) { s.SpoolSize = 16 << 20 })
	f := s.dialH2("127.0.0.2", http2.Setting{ID: http2.SettingInitialWindowSize})
	f.open(1, true, h2Head("GET", "/endless"))
	f.expect("200")
	s.until("its share of the spool is full", func(netedge.Census) bool { return written.Load() > 1<<20 })
	for i := range uint32(50) {
		f.open(2*i+3, true, h2Head("GET", "/"))
		f.expect("200")
	}
	if n := written.Load(); n > 2<<20 {
		t.Errorf("the upstream could write %d bytes", n)
	}
}

func TestHTTP2IsAgreedByALPN(t *testing.T) {
	for _, offered := range []bool{true, false} {
		var checks atomic.Int32
		origin := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			// Over HTTP/2, net/http sets TLS only for the scheme https.
			if r.URL.Path == "/up" && r.ProtoMajor == 2 && r.TLS != nil {
				checks.Add(1)
			}
			fmt.Fprint(w, r.Proto, r.TLS != nil)
		}))
		origin.EnableHTTP2 = offered
		origin.StartTLS()
		defer origin.Close()
		s := newSite(t, origin.URL, overH2, changeUpstream(func(o *netedge.UpstreamOptions) {
			o.RootCAs = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: origin.Certificate().Raw})
		}), func(s *setup) { s.Pools = map[string]policy.Pool{"default": {Health: "/up"}} })
		if offered {
			s.ask(get).is(t, 200, "HTTP/2.0true")
			s.until("its health is checked likewise", func(netedge.Census) bool { return checks.Load() > 0 })
		} else {
			s.ask(get).is(t, 502)
			s.logged("upstream is down", 1)
		}
	}
}

func TestServersThatFailHTTP2ArePassedOver(t *testing.T) {
	closed, old := newRawOrigin(t), serve(t, echo)
	closed.Close()
	s := newSite(t, old, overH2)
	s.ask(get).is(t, 502)
	s.logged("does not answer in HTTP/2", 1)
	s.reload(changeUpstream(func(o *netedge.UpstreamOptions) { o.Servers = []string{closed.address(), old, serveH2C(t, echo)} }))
	for range 6 {
		s.ask(post("pay")).is(t, 200, "pay")
		s.advance(time.Second)
	}
}

func TestAnUpstreamThatAllowsNoStreamIsNotDialledForEver(t *testing.T) {
	_, origin, client, _ := scriptedH2(t, get, http2.Setting{ID: http2.SettingMaxConcurrentStreams})
	client.reply().is(t, 502)
	origin.expectNoCall()
}

func TestHealthChecksSpeakHTTP2(t *testing.T) {
	checked, stop := context.WithTimeout(t.Context(), patience)
	var protocol atomic.Value
	newSite(t, serveH2C(t, func(_ http.ResponseWriter, r *http.Request) {
		protocol.Store(r.Proto + r.URL.Path)
		stop()
	}), overH2, func(s *setup) { s.Pools = map[string]policy.Pool{"default": {Health: "/up"}} })
	<-checked.Done()
	if got := protocol.Load(); got != "HTTP/2.0/up" {
		t.Errorf("the check was %v", got)
	}
}

func TestSessionsAreCheckedOverHTTP2(t *testing.T) {
	accounts := serveH2C(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Cookie") != "sid=user-ann" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = io.WriteString(w, noise(1<<20))
	})
	s := newShieldSite(t, byCheck, func(s *setup) {
		s.Upstreams["accounts"] = netedge.UpstreamOptions{Servers: []string{accounts}, HTTP2: true}
		s.route("/account").Upstream = "accounts"
	})
	s.annComesToRank("member")
}

// quietH2Origin answers each HEADERS frame of one connection with an empty 200, and allocates nothing.
func quietH2Origin(t *testing.T) string {
	origin := newRawOrigin(t)
	go func() {
		conn, err := origin.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		buffer, reply := make([]byte, 1<<14), []byte{0, 0, 1, 1, 5, 0, 0, 0, 0, 0x88}
		_, _ = conn.Write([]byte{0, 0, 0, 4, 0, 0, 0, 0, 0})
		for _, err = io.ReadFull(conn, buffer[:len(http2.ClientPreface)]); err == nil; {
			_, _ = io.ReadFull(conn, buffer[:9])
			if buffer[3] == byte(http2.FrameHeaders) {
				copy(reply[5:], buffer[5:9])
				_, _ = conn.Write(reply)
			}
			_, err = io.ReadFull(conn, buffer[9:][:binary.BigEndian.Uint32(buffer)>>8])
		}
	}()
	return origin.address()
}

func TestHTTP2AllocatesNothing(t *testing.T) {
	for name, origin := range map[string]netedge.UpstreamOptions{
		"to HTTP/1": {Servers: []string{quietOrigin(t)}}, "to HTTP/2": {Servers: []string{quietH2Origin(t)}, HTTP2: true},
	} {
		s := newSite(t, "", oneLoop, func(s *setup) {
			s.route("/other").Upstream = "other" // so that HTTP/2 needs no TLS
			s.Upstreams = map[string]netedge.UpstreamOptions{"default": origin, "other": {Servers: origin.Servers, HTTP2: true}}
			s.Default.Rate = perSecond(10000)
		})
		conn := s.dial()
		conn.send(http2.ClientPreface)
		f, fields := newFramer(t, conn), h2Head("GET", "/", "user-agent", "test", "cookie", "a=1", "cookie", "b=2")
		must(t, f.WriteSettings())
		f.open(1, true, fields)
		f.expect("200")
		f.open(3, true, fields)
		f.expect("200")
		head, buffer := http2.HeadersFrameParam{StreamID: 3, BlockFragment: f.encode(fields), EndStream: true, EndHeaders: true}, make([]byte, 4096)
		n := testing.AllocsPerRun(200, func() {
			head.StreamID += 2
			_ = f.WriteHeaders(head)
			if n, _ := conn.Read(buffer); !bytes.Contains(buffer[:n], []byte(":status\x03200")) {
				t.Fatalf("got %q", buffer[:n])
			}
		})
		if n != 0 {
			t.Errorf("a request %s allocates %v times", name, n)
		}
	}
}
