package l7_test

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"seawall/netedge"
)

// framer drives one HTTP/2 connection frame by frame. A failed write shows in what is read.
type framer struct {
	*http2.Framer
	t       *testing.T
	block   bytes.Buffer
	encoder *hpack.Encoder
}

func (s *site) dialH2(source string, settings ...http2.Setting) *framer {
	conn := tls.Client(s.dialFrom(source).TCPConn, s.clientTLS("h2"))
	_, err := io.WriteString(conn, http2.ClientPreface)
	must(s.t, err)
	f := newFramer(s.t, conn)
	must(s.t, f.WriteSettings(settings...))
	return f
}

func newFramer(t *testing.T, conn io.ReadWriter) *framer {
	f := &framer{Framer: http2.NewFramer(conn, bufio.NewReader(conn)), t: t}
	f.encoder, f.ReadMetaHeaders, f.AllowIllegalWrites = hpack.NewEncoder(&f.block), hpack.NewDecoder(4096, nil), true
	return f
}

func h2Head(method, path string, more ...string) []string {
	return append([]string{":method", method, ":scheme", "https", ":authority", "a", ":path", path}, more...)
}

func (f *framer) encode(fields []string) []byte {
	f.block.Reset()
	for i := 0; i < len(fields); i += 2 {
		must(f.t, f.encoder.WriteField(hpack.HeaderField{Name: fields[i], Value: fields[i+1]}))
	}
	return f.block.Bytes()
}

func (f *framer) open(id uint32, ends bool, fields []string) {
	_ = f.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: f.encode(fields), EndStream: ends, EndHeaders: true})
}

// outcome returns the next status, reset or GOAWAY.
func (f *framer) outcome() string {
	f.t.Helper()
	for {
		frame, err := f.ReadFrame()
		must(f.t, err)
		switch frame := frame.(type) {
		case *http2.MetaHeadersFrame:
			return frame.PseudoValue("status")
		case *http2.RSTStreamFrame:
			return "reset " + frame.ErrCode.String()
		case *http2.GoAwayFrame:
			return "away " + frame.ErrCode.String()
		case *http2.PingFrame:
			if !frame.IsAck() {
				_ = f.WritePing(true, frame.Data)
			}
		}
	}
}

func (f *framer) expect(want string) {
	f.t.Helper()
	if got := f.outcome(); got != want {
		f.t.Fatalf("got %s, want %s", got, want)
	}
}

func TestHTTP2CannotChangeTheFramingOfWhatIsForwarded(t *testing.T) {
	origin := newRawOrigin(t)
	f := newSite(t, origin.address(), withTLS(t)).dialH2("127.0.0.1")
	id := uint32(1)
	for _, fields := range [][]string{
		h2Head("GET / HTTP/1.1\r\nX:", "/"), h2Head("GET", "/ HTTP/1.1\r\nHost: b\r\n\r\nGET /"), h2Head("GET", "/a b"),
		h2Head("GET", "http://b/"), h2Head("GET", ""), h2Head("GET", "/", "x", "1\r\ncontent-length: 5"), h2Head("GET", "/", "x", "1\n"),
		h2Head("GET", "/", "x: 1\r\ny", "1"), h2Head("GET", "/", "Content-Length", "0"), h2Head("GET", "/", "", "1"),
		h2Head("POST", "/", "transfer-encoding", "chunked"), h2Head("GET", "/", "connection", "upgrade"), h2Head("GET", "/", "te", "gzip"),
		h2Head("POST", "/", "content-length", "5"), h2Head("POST", "/", "content-length", "+0"),
		h2Head("POST", "/", "content-length", "0", "content-length", "0"), h2Head("GET", "/", ":path", "/again"),
		h2Head("GET", "/", "x", "1", ":status", "200"), {":method", "CONNECT", ":authority", "a:443"},
	} {
		if f.open(id, true, fields); f.outcome() != "reset PROTOCOL_ERROR" {
			t.Errorf("%q was not reset", fields)
		}
		id += 2
	}
	for _, body := range []string{"a", "abGET / HTTP/1.1\r\n\r\n"} {
		f.open(id, false, h2Head("POST", "/", "content-length", "2"))
		_ = f.WriteData(id, true, []byte(body))
		f.expect("reset PROTOCOL_ERROR")
		id += 2
	}
	f.open(id, true, []string{":method", "GET", ":scheme", "https", ":authority", "a b", ":path", "/"})
	f.expect("400")
	origin.expectNoCall()

	f.open(id+2, false, h2Head("POST", "/", "host", "b", "cookie", "a=1", "content_length", "0", "cookie", "b=2"))
	_ = f.WriteDataPadded(id+2, true, []byte("0\r\n\r\nGET /"), make([]byte, 9))
	origin.accept().expect("POST / HTTP/1.1\r\nHost: a\r\ncookie: a=1; b=2\r\n" + strings.Replace(forwarding, "http", "https", 1) + "Content-Length: 10\r\n\r\n0\r\n\r\nGET /")
}

func TestEndlessFramesEndTheConnectionAndCountAsEvidence(t *testing.T) {
	for name, send := range map[string]func(f *framer, i uint32){
		"ping":          func(f *framer, _ uint32) { _ = f.WritePing(false, [8]byte{}) },
		"settings":      func(f *framer, _ uint32) { _ = f.WriteSettings() },
		"priority":      func(f *framer, i uint32) { _ = f.WritePriority(2*i+1, http2.PriorityParam{}) },
		"window update": func(f *framer, _ uint32) { _ = f.WriteWindowUpdate(0, 1) },
		"continuation": func(f *framer, i uint32) {
			if i == 0 {
				_ = f.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: []byte{0x82}})
			}
			_ = f.WriteContinuation(1, false, nil)
		},
		"empty data": func(f *framer, i uint32) {
			if i == 0 {
				f.open(1, false, h2Head("POST", "/"))
			}
			_ = f.WriteData(1, false, nil)
		},
		"data for no stream": func(f *framer, i uint32) {
			if i == 0 {
				f.open(3, false, h2Head("POST", "/"))
			}
			_ = f.WriteData(1, false, []byte("x"))
		},
		"rapid resets": func(f *framer, i uint32) {
			f.open(2*i+1, false, h2Head("POST", "/"))
			_ = f.WriteRSTStream(2*i+1, http2.ErrCodeCancel)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, serve(t, echo), withTLS(t), func(s *setup) { s.rules.BanTime = time.Minute })
			for round := 0; !strings.Contains(s.events.String(), "evidence=malformed"); round++ {
				if round == 50 {
					t.Fatal("the score never rose")
				}
				f := s.dialH2("127.0.0.2")
				for i := range uint32(1600) {
					send(f, i)
				}
				got := f.outcome()
				for got == "reset REFUSED_STREAM" || got == "reset STREAM_CLOSED" && name == "data for no stream" {
					got = f.outcome()
				}
				if got != "away ENHANCE_YOUR_CALM" {
					t.Fatalf("got %s", got)
				}
			}
			s.until("no stream is left", func(c netedge.Census) bool { return c.Streams == 0 })
		})
	}
}

func TestHeaderBombGetsA431(t *testing.T) {
	f := newSite(t, serve(t, echo), withTLS(t)).dialH2("127.0.0.1")
	fields := h2Head("GET", "/")
	for range 5000 {
		fields = append(fields, "x", strings.Repeat("x", 3000))
	}
	f.open(1, true, fields)
	f.expect("431")
	f.open(3, true, h2Head("GET", "/"))
	f.expect("200")
}

func TestStreamsOfAnAddressAreCapped(t *testing.T) {
	s := newSite(t, serve(t, echo), withTLS(t), func(s *setup) { s.rules.StreamsPerIP = 2 })
	first, second := s.dialH2("127.0.0.2"), s.dialH2("127.0.0.2")
	first.open(1, false, h2Head("POST", "/"))
	first.open(3, false, h2Head("POST", "/"))
	s.until("both are open", func(c netedge.Census) bool { return c.Streams == 2 })
	second.open(1, true, h2Head("GET", "/"))
	second.expect("reset REFUSED_STREAM")
	_ = first.WriteData(1, true, nil)
	first.expect("200")
	second.open(3, true, h2Head("GET", "/"))
	second.expect("200")
}

func TestStreamsWithNoWindowMakeWayForNewcomers(t *testing.T) {
	s := newSite(t, serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "body") }),
		withTLS(t), func(s *setup) { s.maxConns = 21 })
	holder := s.dialH2("127.0.0.2", http2.Setting{ID: http2.SettingInitialWindowSize})
	for i := range uint32(20) {
		holder.open(2*i+1, true, h2Head("GET", "/"))
		holder.expect("200")
	}
	s.advance(time.Second)
	newcomer := s.dialH2("127.0.0.3")
	newcomer.open(1, true, h2Head("GET", "/"))
	newcomer.expect("200")
	holder.expect("reset INTERNAL_ERROR")
}

func TestHTTP2Deadlines(t *testing.T) {
	s := newSite(t, serve(t, echo), withTLS(t))
	unfinished, idle := s.dialH2("127.0.0.2"), s.dialH2("127.0.0.3")
	_ = unfinished.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: []byte{0x82}})
	s.until("both are served", func(c netedge.Census) bool { return c.Serving == 2 })
	s.advance(10 * time.Second)
	unfinished.expect("away NO_ERROR")
	s.advance(49 * time.Second)
	idle.open(1, true, h2Head("GET", "/"))
	idle.expect("200")
	s.advance(59 * time.Second)
	_ = idle.WritePing(false, [8]byte{})
	s.advance(time.Second)
	idle.expect("away NO_ERROR")
}

// A browser that leaves a page cancels its requests and sends the next page's in one go.
func TestCancelledStreamsLeaveRoomAtOnce(t *testing.T) {
	const assets = 100
	s := newSite(t, serve(t, echo), withTLS(t), oneLoop, func(s *setup) { s.Default.Rate = perSecond(1000) })
	f := s.dialH2("127.0.0.2")
	for i := range uint32(assets) {
		f.open(2*i+1, false, h2Head("POST", "/"))
	}
	s.until("all are open", func(c netedge.Census) bool { return c.Streams == assets })
	s.edge.Visit(0, func() {
		for i := range uint32(assets) {
			_ = f.WriteRSTStream(2*i+1, http2.ErrCodeCancel)
		}
		for i := range uint32(assets) {
			f.open(2*(assets+i)+1, true, h2Head("GET", "/"))
		}
	})
	for range assets {
		f.expect("200")
	}
}

func TestFramesOutOfPlaceGetTheirErrors(t *testing.T) {
	s := newSite(t, serve(t, echo), withTLS(t))
	for name, c := range map[string]struct {
		send func(f *framer)
		want string
	}{
		"data on a closed stream":    {func(f *framer) { _ = f.WriteData(5, true, []byte("x")) }, "reset STREAM_CLOSED"},
		"headers on a closed stream": {func(f *framer) { f.open(5, true, h2Head("GET", "/")) }, "away STREAM_CLOSED"},
		"a lower id":                 {func(f *framer) { f.open(3, true, h2Head("GET", "/")) }, "away PROTOCOL_ERROR"},
		"a priority on itself":       {func(f *framer) { _ = f.WritePriority(7, http2.PriorityParam{StreamDep: 7}) }, "away PROTOCOL_ERROR"},
		"a priority for no stream":   {func(f *framer) { _ = f.WritePriority(0, http2.PriorityParam{StreamDep: 7}) }, "away PROTOCOL_ERROR"},
		"a short priority":           {func(f *framer) { _ = f.WriteRawFrame(http2.FramePriority, 0, 7, make([]byte, 4)) }, "away FRAME_SIZE_ERROR"},
		"headers that depend on themselves": {func(f *framer) {
			_ = f.WriteHeaders(http2.HeadersFrameParam{StreamID: 7, BlockFragment: f.encode(h2Head("GET", "/")), EndHeaders: true, Priority: http2.PriorityParam{StreamDep: 7}})
		}, "away PROTOCOL_ERROR"},
		"two content types": {func(f *framer) { f.open(7, true, h2Head("POST", "/", "content-type", "a/b", "content-type", "c/d")) }, "400"},
	} {
		f := s.dialH2("127.0.0.2")
		f.open(5, true, h2Head("GET", "/"))
		f.expect("200")
		c.send(f)
		if got := f.outcome(); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
