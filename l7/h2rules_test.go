package l7_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/http2"

	"seawall/netedge"
)

// These tests hold the rules of RFC 9113 that the tests of features and FuzzHTTP2Session do not reach.

type rawFrame struct {
	kind    http2.FrameType
	flags   http2.Flags
	stream  uint32
	payload string
}

// brokenFrames end a connection at either end, while stream 1 is open.
var brokenFrames = map[string]struct {
	frames []rawFrame
	want   http2.ErrCode
}{
	"4.2 too long":                  {[]rawFrame{{http2.FrameData, 0, 1, strings.Repeat("x", 1<<14+1)}}, http2.ErrCodeFrameSize},
	"4.2 no room for a priority":    {[]rawFrame{{http2.FrameHeaders, http2.FlagHeadersPriority, 1, "abcd"}}, http2.ErrCodeFrameSize},
	"4.2 no room for padding":       {[]rawFrame{{http2.FrameData, http2.FlagDataPadded, 1, ""}}, http2.ErrCodeFrameSize},
	"4.3 unknown index":             {[]rawFrame{{http2.FrameHeaders, http2.FlagHeadersEndHeaders, 1, "\xff\x7f"}}, http2.ErrCodeCompression},
	"4.3 block cut short":           {[]rawFrame{{http2.FrameHeaders, http2.FlagHeadersEndHeaders, 1, "\x00\x05a"}}, http2.ErrCodeCompression},
	"5.1 data on an idle stream":    {[]rawFrame{{http2.FrameData, 0, 9, "x"}}, http2.ErrCodeProtocol},
	"5.1 reset of an idle stream":   {[]rawFrame{{http2.FrameRSTStream, 0, 9, "\x00\x00\x00\x08"}}, http2.ErrCodeProtocol},
	"5.1.1 even id":                 {[]rawFrame{{http2.FrameHeaders, http2.FlagHeadersEndHeaders, 2, "\x82"}}, http2.ErrCodeProtocol},
	"5.5 unknown frame in a block":  {[]rawFrame{{http2.FrameHeaders, 0, 1, ""}, {0x50, 0, 1, ""}}, http2.ErrCodeProtocol},
	"6.1 data for no stream":        {[]rawFrame{{http2.FrameData, 0, 0, "x"}}, http2.ErrCodeProtocol},
	"6.1 more padding than frame":   {[]rawFrame{{http2.FrameData, http2.FlagDataPadded, 1, "\x02x"}}, http2.ErrCodeProtocol},
	"6.2 headers for no stream":     {[]rawFrame{{http2.FrameHeaders, http2.FlagHeadersEndHeaders, 0, "\x82"}}, http2.ErrCodeProtocol},
	"6.4 reset of no stream":        {[]rawFrame{{http2.FrameRSTStream, 0, 0, "\x00\x00\x00\x08"}}, http2.ErrCodeProtocol},
	"6.4 short reset":               {[]rawFrame{{http2.FrameRSTStream, 0, 1, "abc"}}, http2.ErrCodeFrameSize},
	"6.5 settings on a stream":      {[]rawFrame{{http2.FrameSettings, 0, 1, ""}}, http2.ErrCodeProtocol},
	"6.5 part of a setting":         {[]rawFrame{{http2.FrameSettings, 0, 0, "abcde"}}, http2.ErrCodeFrameSize},
	"6.5 acknowledgement with more": {[]rawFrame{{http2.FrameSettings, http2.FlagSettingsAck, 0, "abcdef"}}, http2.ErrCodeFrameSize},
	"6.5.2 push of 2":               {[]rawFrame{{http2.FrameSettings, 0, 0, "\x00\x02\x00\x00\x00\x02"}}, http2.ErrCodeProtocol},
	"6.5.2 window too large":        {[]rawFrame{{http2.FrameSettings, 0, 0, "\x00\x04\x80\x00\x00\x00"}}, http2.ErrCodeFlowControl},
	"6.5.2 frames too small":        {[]rawFrame{{http2.FrameSettings, 0, 0, "\x00\x05\x00\x00\x3f\xff"}}, http2.ErrCodeProtocol},
	"6.5.2 frames too large":        {[]rawFrame{{http2.FrameSettings, 0, 0, "\x00\x05\x01\x00\x00\x00"}}, http2.ErrCodeProtocol},
	"6.6 push":                      {[]rawFrame{{http2.FramePushPromise, http2.FlagPushPromiseEndHeaders, 1, "\x00\x00\x00\x02"}}, http2.ErrCodeProtocol},
	"6.7 ping on a stream":          {[]rawFrame{{http2.FramePing, 0, 1, "12345678"}}, http2.ErrCodeProtocol},
	"6.7 short ping":                {[]rawFrame{{http2.FramePing, 0, 0, "1234567"}}, http2.ErrCodeFrameSize},
	"6.8 goaway on a stream":        {[]rawFrame{{http2.FrameGoAway, 0, 1, "12345678"}}, http2.ErrCodeProtocol},
	"6.9 update by nothing":         {[]rawFrame{{http2.FrameWindowUpdate, 0, 0, "\x00\x00\x00\x00"}}, http2.ErrCodeProtocol},
	"6.9 short update":              {[]rawFrame{{http2.FrameWindowUpdate, 0, 0, "abc"}}, http2.ErrCodeFrameSize},
	"6.9.1 window overflows":        {[]rawFrame{{http2.FrameWindowUpdate, 0, 0, "\x7f\xff\xff\xff"}}, http2.ErrCodeFlowControl},
	"6.10 stray continuation":       {[]rawFrame{{http2.FrameContinuation, 0, 1, ""}}, http2.ErrCodeProtocol},
	"6.10 continuation of another":  {[]rawFrame{{http2.FrameHeaders, 0, 1, ""}, {http2.FrameContinuation, 0, 3, ""}}, http2.ErrCodeProtocol},
}

func (f *framer) writeRaw(frames ...rawFrame) {
	for _, frame := range frames {
		must(f.t, f.WriteRawFrame(frame.kind, frame.flags, frame.stream, []byte(frame.payload)))
	}
}

// expectAway also wants the connection to end.
func (f *framer) expectAway(code http2.ErrCode) {
	f.t.Helper()
	f.expect("away " + code.String())
	if frame, err := f.ReadFrame(); err == nil {
		f.t.Errorf("%v follows the GOAWAY", frame)
	}
}

// fields returns those of the next head, as "name: value".
func (f *framer) fields() (lines []string) {
	f.t.Helper()
	for lines == nil {
		frame, err := f.ReadFrame()
		must(f.t, err)
		if head, ok := frame.(*http2.MetaHeadersFrame); ok {
			for _, field := range head.Fields {
				lines = append(lines, field.Name+": "+field.Value)
			}
		}
	}
	return lines
}

func TestBrokenFramesEndTheConnectionAtEitherEnd(t *testing.T) {
	origin := newRawOrigin(t)
	s := newSite(t, origin.address(), overH2, oneLoop, withTLS(t), trustLoopback)
	for name, c := range brokenFrames {
		t.Run(name, func(t *testing.T) {
			client := s.dialH2("127.0.0.1")
			client.open(1, true, h2Head("POST", "/"))
			upstream := origin.acceptH2()
			client.t, upstream.t = t, t
			upstream.gets("1 POST / end")
			upstream.writeRaw(c.frames...)
			upstream.expectAway(c.want)
			client.expect("502")

			client = s.dialH2("127.0.0.1")
			client.t = t
			client.open(1, false, h2Head("POST", "/"))
			client.writeRaw(c.frames...)
			client.expectAway(c.want)
		})
	}
	s.until("no stream is left", func(c netedge.Census) bool { return c.Streams == 0 })
}

func TestAnHTTP2ConnectionBeginsWithSettings(t *testing.T) {
	s := newSite(t, serve(t, echo), withTLS(t))
	for _, opening := range []string{
		"PRI * HTTP/2.0\r\n\r\nXX\r\n\r\n",
		http2.ClientPreface + "\x00\x00\x08\x06\x00\x00\x00\x00\x0012345678",
		http2.ClientPreface + "\x00\x00\x00\x04\x01\x00\x00\x00\x00",
	} {
		conn := tls.Client(s.dial().TCPConn, s.clientTLS("h2"))
		_, err := io.WriteString(conn, opening)
		must(t, err)
		newFramer(t, conn).expectAway(http2.ErrCodeProtocol)
	}
}

func TestAnUpstreamMayNotOfferPush(t *testing.T) {
	_, _, client, upstream := scriptedH2(t, get, http2.Setting{ID: http2.SettingEnablePush, Val: 1})
	upstream.expectAway(http2.ErrCodeProtocol)
	client.reply().is(t, 502)
}

func TestWhatHTTP2LeavesOpenIsIgnored(t *testing.T) {
	const reservedBit, unusedFlag = 1 << 31, 0x40
	f := newSite(t, serve(t, echo), withTLS(t)).dialH2("127.0.0.2", http2.Setting{ID: 0x50, Val: 1}, http2.Setting{ID: http2.SettingEnablePush, Val: 1})
	f.writeRaw(rawFrame{0x50, 0xff, 0, "x"}, rawFrame{0x50, 0, 9, ""}, rawFrame{http2.FramePing, http2.FlagPingAck, 0, "unasked!"},
		rawFrame{http2.FramePing, unusedFlag, reservedBit, "12345678"})
	var ping *http2.PingFrame
	for ping == nil {
		frame, err := f.ReadFrame()
		must(t, err)
		ping, _ = frame.(*http2.PingFrame)
	}
	if ping.Flags != http2.FlagPingAck || string(ping.Data[:]) != "12345678" {
		t.Errorf("got %v with %q", ping, ping.Data)
	}
	f.open(1, false, h2Head("POST", "/"))
	must(t, f.WriteRSTStream(1, 0x50))
	f.writeRaw(rawFrame{http2.FrameHeaders, http2.FlagHeadersEndHeaders | http2.FlagHeadersEndStream | unusedFlag, reservedBit | 3, string(f.encode(h2Head("GET", "/")))})
	f.expect("200")
}

func TestMalformedHTTP2RequestsAreNotForwarded(t *testing.T) {
	origin := newRawOrigin(t)
	f := newSite(t, origin.address(), withTLS(t), trustLoopback).dialH2("127.0.0.1")
	id := uint32(1)
	for _, fields := range [][]string{
		h2Head("GET", "/")[2:], h2Head("GET", "/")[:6], slices.Delete(h2Head("GET", "/"), 2, 4), h2Head("GET", "/", ":protocol", "websocket"),
		h2Head("GET", "/", ":status", "200"), h2Head("GET", "/", "x", "a\x00"), h2Head("GET", "/", "x\xe9", "1"), h2Head("GET", "/", "x:y", "1"),
		h2Head("GET", "/", "keep-alive", "1"), h2Head("GET", "/", "proxy-connection", "1"), h2Head("GET", "/", "upgrade", "h2c"),
	} {
		if f.open(id, true, fields); f.outcome() != "reset PROTOCOL_ERROR" {
			t.Errorf("%q was not reset", fields)
		}
		id += 2
	}
	for _, trailers := range [][]string{{":path", "/"}, {"x", "1\r\n\r\nGET / HTTP/1.1"}} {
		f.open(id, false, h2Head("POST", "/"))
		f.open(id, true, trailers)
		f.expect("reset PROTOCOL_ERROR")
		id += 2
	}
	for _, fields := range [][]string{
		h2Head("GET", "*"), h2Head("CONNECT", "/"), slices.Delete(h2Head("GET", "/"), 4, 6), slices.Replace(h2Head("GET", "/"), 5, 6, "user@a"),
	} {
		f.open(id, true, fields)
		f.expect("400")
		id += 2
	}
	origin.expectNoCall()

	f.open(id, true, h2Head("GET", "/", "x", " \t1 "))
	origin.accept().expect("GET / HTTP/1.1\r\nHost: a\r\nx: 1\r\n")
}

const connectionFields = "Connection: keep-alive, x-hop\r\nKeep-Alive: 5\r\nProxy-Connection: a\r\nUpgrade: a\r\nTE: gzip\r\nX-Hop: 1\r\n" +
	"X-Kept: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nConnection: a\r\nX-Sum: 1\r\n\r\n"

func TestFieldsOfAConnectionDoNotEnterHTTP2(t *testing.T) {
	check := func(f *framer, want ...string) {
		t.Helper()
		head := slices.DeleteFunc(f.fields(), func(line string) bool {
			return strings.HasPrefix(line, "x-forwarded-") || strings.HasPrefix(line, "x-real-ip") || strings.HasPrefix(line, "date")
		})
		if trailers := f.fields(); !slices.Equal(head, want) || !slices.Equal(trailers, []string{"x-sum: 1"}) {
			t.Errorf("the head is %q, the trailers %q", head, trailers)
		}
	}
	_, _, _, upstream := scriptedH2(t, "POST http://b?q HTTP/1.1\r\nHost: a\r\n"+connectionFields)
	check(upstream.framer, ":scheme: http", ":method: POST", ":authority: b", ":path: /?q", "x-kept: 1")

	origin := newRawOrigin(t)
	client := newSite(t, origin.address(), withTLS(t)).dialH2("127.0.0.2")
	client.open(1, true, h2Head("GET", "/"))
	old := origin.accept()
	old.head()
	old.send("HTTP/1.1 200 OK\r\n" + connectionFields)
	check(client, ":status: 200", "x-kept: 1")
}

func TestFieldsBeyondAnUpstreamsLimitSpareItsConnection(t *testing.T) {
	const limit = 1000
	s, _, client, upstream := scriptedH2(t, get, http2.Setting{ID: http2.SettingMaxHeaderListSize, Val: limit})
	upstream.gets("1 GET / end")
	long := "X: " + strings.Repeat("x", limit) + "\r\n"
	s.ask("GET / HTTP/1.1\r\nHost: a\r\n"+long+"\r\n").is(t, 431)
	s.ask("GET / HTTP/1.1\r\nHost: a\r\n"+strings.Repeat("X: 1\r\n", limit/32)+"\r\n").is(t, 431)
	s.ask("POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n"+long+"\r\n").is(t, 431)
	upstream.gets("3 POST /", "3 reset CANCEL")
	upstream.answer(1, "ok")
	client.reply().is(t, 200, "ok")
}

func TestHintsDoNotPileUpForAClientThatDoesNotRead(t *testing.T) {
	const hints = 250
	origin := newRawOrigin(t)
	f := newSite(t, origin.address(), withTLS(t)).dialH2("127.0.0.2")
	f.open(1, true, h2Head("GET", "/"))
	upstream := origin.accept()
	upstream.head()
	hint := fmt.Sprintf("HTTP/1.1 103 Early Hints\r\nLink: %s\r\n\r\n", strings.Repeat("x", 60<<10))
	upstream.send(strings.Repeat(hint, hints) + "HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
	_, _ = upstream.rest() // it ends once all has been taken
	passed, got := 0, f.outcome()
	for ; got == "103"; got = f.outcome() {
		passed++
	}
	if passed == 0 || passed == hints || got != "204" {
		t.Errorf("%d hints, and then %s", passed, got)
	}
}

func TestABrowserWithTooManyCookiesGetsThePageOverHTTP2(t *testing.T) {
	f := newSite(t, serve(t, echo), withTLS(t), func(s *setup) { s.MaxHeader = 4 << 10 }).dialH2("127.0.0.2")
	f.open(1, true, h2Head("GET", "/", "accept", "text/html", "cookie", "a="+strings.Repeat("x", 5<<10)))
	if head := f.fields(); head[0] != ":status: 431" || !strings.Contains(fmt.Sprint(head), "text/html") {
		t.Errorf("got %q", head)
	}
}
