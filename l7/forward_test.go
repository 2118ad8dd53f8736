package l7_test

import (
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"seawall/netedge"
)

const (
	forwarding = "X-Forwarded-For: 127.0.0.1\r\nX-Real-IP: 127.0.0.1\r\nX-Forwarded-Proto: http\r\nX-Forwarded-Host: a\r\n"
	date       = "Date: Tue, 01 Jan 2030 00:00:00 GMT\r\n"
	okReply    = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
)

func TestRequestAsTheUpstreamSeesIt(t *testing.T) {
	cookie := "Cookie: j={\"a\":\"b\\c\"}; big=" + strings.Repeat("x", 10<<10) + "\r\n"
	for name, c := range map[string]struct{ sent, want, body string }{
		"target and lines are kept byte for byte": {
			sent: "GET /@team%2Fpkg//../%41?p=a;b=c&é[]=%zz HTTP/1.1\r\nx-lower:v\r\nhOST:  a \r\nX-Twice: 1\r\nX-Twice: 2\r\nEmpty:\r\n" + cookie + "\r\n",
			want: "GET /@team%2Fpkg//../%41?p=a;b=c&é[]=%zz HTTP/1.1\r\nx-lower:v\r\nhOST:  a \r\nX-Twice: 1\r\nX-Twice: 2\r\nEmpty:\r\n" + cookie + forwarding + "\r\n",
		},
		"fields of this hop are dropped": {
			sent: "GET / HTTP/1.1\r\nHost: a\r\nConnection: keep-alive, X-Hop\r\nConnection: Upgrade, host\r\nx-hop: 1\r\nKeep-Alive: 5\r\nUpgrade: h2c\r\nTE: gzip, trailers\r\nProxy-Connection: x\r\n\r\n",
			want: "GET / HTTP/1.1\r\nHost: a\r\n" + forwarding + "Connection: TE\r\nTE: trailers\r\n\r\n",
		},
		"a client's claims about itself are dropped": {
			sent: "GET / HTTP/1.1\r\nHost: a\r\nx-forwarded-for: 1.1.1.1\r\nX_Forwarded_For: 1.1.1.1\r\nX-REAL-IP: 1.1.1.1\r\nX_Real-IP: 1\r\nForwarded: for=1.1.1.1\r\nX-Forwarded-Proto: https\r\nX-Forwarded-Port: 1\r\nContent_Length: 5\r\nMy_Own: 1\r\n\r\n",
			want: "GET / HTTP/1.1\r\nHost: a\r\nMy_Own: 1\r\n" + forwarding + "\r\n",
		},
		"an absolute target names the host": {
			sent: "GET http://a?q HTTP/1.1\r\nHost: other\r\n\r\n",
			want: "GET /?q HTTP/1.1\r\nHost: a\r\n" + forwarding + "\r\n",
		},
		"HTTP/1.0 after a blank line": {
			sent: "\r\nOPTIONS * HTTP/1.0\r\nHost: a\r\n\r\n",
			want: "OPTIONS * HTTP/1.1\r\nHost: a\r\n" + forwarding + "\r\n",
		},
		"a length is restated without leading zeros": {
			sent: "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 003\r\nConnection: content-length\r\n\r\nabc",
			want: "POST / HTTP/1.1\r\nHost: a\r\n" + forwarding + "Content-Length: 3\r\n\r\n", body: "abc",
		},
		"a buffered chunked body gets a length": {
			sent: "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: Chunked\r\n\r\n1;x=y\r\na\r\n2\r\nbc\r\n0\r\n\r\n",
			want: "POST / HTTP/1.1\r\nHost: a\r\n" + forwarding + "Content-Length: 3\r\n\r\n", body: "abc",
		},
		"trailers pass, less those that belong in a head": {
			sent: "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n0\r\nX-Sum: 1\r\nX-Real-IP: 1.1.1.1\r\nHost: b\r\n\r\n",
			want: "POST / HTTP/1.1\r\nHost: a\r\n" + forwarding + "Transfer-Encoding: chunked\r\n\r\n", body: "3\r\nabc\r\n0\r\nX-Sum: 1\r\n\r\n",
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, client, upstream, head := scripted(t, c.sent)
			if head != c.want {
				t.Fatalf("the upstream got\n%.600q, want\n%.600q", head, c.want)
			}
			upstream.expect(c.body)
			upstream.send(okReply)
			client.reply().is(t, 200, "ok")
		})
	}
}

func TestReplyAsTheClientSeesIt(t *testing.T) {
	const (
		ok      = "HTTP/1.1 200 OK\r\n" + date
		chunked = "Transfer-Encoding: chunked\r\n\r\n"
		head    = "HEAD / HTTP/1.1\r\nHost: a\r\n\r\n"
		old     = "GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n"
	)
	cookies := strings.Repeat("Set-Cookie: a="+strings.Repeat("x", 3<<10)+"\r\n", 3)
	for name, c := range map[string]struct {
		request, sent, want string
		thenClose, ends     bool
	}{
		"lines are kept byte for byte": {
			request: get, sent: "HTTP/1.1 302 Gone Fishing\r\netag: 1\r\n" + cookies + date + "Connection: x-hop\r\nX-Hop: 1\r\ncontent-length: 1\r\n\r\nx",
			want: "HTTP/1.1 302 Gone Fishing\r\netag: 1\r\n" + cookies + date + "content-length: 1\r\n\r\nx",
		},
		"HEAD waits for no body":     {request: head, sent: ok + "Content-Length: 9\r\n\r\n", want: ok + "Content-Length: 9\r\n\r\n"},
		"HEAD of a chunked reply":    {request: head, sent: ok + chunked, want: ok + "\r\n"},
		"304 waits for no body":      {request: get, sent: "HTTP/1.1 304\r\n" + date + "Content-Length: 9\r\n\r\n", want: "HTTP/1.1 304 \r\n" + date + "Content-Length: 9\r\n\r\n"},
		"204 has no length":          {request: get, sent: "HTTP/1.1 204 No\r\n" + date + "Content-Length: 9\r\n\r\n", want: "HTTP/1.1 204 No\r\n" + date + "\r\n"},
		"chunks and trailers":        {request: get, sent: ok + chunked + "1;x\r\na\r\n1\r\nb\r\n0\r\nX-Sum: 1\r\n\r\n", want: ok + chunked + "2\r\nab\r\n0\r\nX-Sum: 1\r\n\r\n"},
		"until close becomes chunks": {request: get, sent: "HTTP/1.0 200 OK\r\n" + date + "\r\nabc", thenClose: true, want: ok + chunked + "3\r\nabc\r\n0\r\n\r\n"},
		"HTTP/1.0 gets no chunks":    {request: old, sent: ok + chunked + "3\r\nabc\r\n0\r\n\r\n", want: ok + "Connection: close\r\n\r\nabc", ends: true},
		"HTTP/1.0 keep-alive, no 1xx": {
			request: old, sent: "HTTP/1.1 103 Early Hints\r\n\r\n" + ok + "Content-Length: 0\r\n\r\n", want: ok + "Content-Length: 0\r\nConnection: keep-alive\r\n\r\n",
		},
		"early hints": {
			request: get, sent: "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + ok + "Content-Length: 0\r\n\r\n",
			want: "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + ok + "Content-Length: 0\r\n\r\n",
		},
		"a cut chunked reply gets no last chunk": {request: get, sent: ok + chunked + "3\r\nabc\r\n", thenClose: true, want: ok + chunked + "3\r\nabc\r\n", ends: true},
		"a cut reply gets no error text":         {request: get, sent: ok + "Content-Length: 9\r\n\r\nabc", thenClose: true, want: ok + "Content-Length: 9\r\n\r\nabc", ends: true},
	} {
		t.Run(name, func(t *testing.T) {
			s, client, upstream, _ := scripted(t, c.request)
			upstream.send(c.sent)
			if c.thenClose {
				upstream.Close()
			}
			client.expect(c.want)
			if c.ends {
				client.expectEnd()
			} else {
				s.until("the connection is kept", func(c netedge.Census) bool { return c.Idle == 1 })
			}
		})
	}
}

func TestMessagesSplitAtEveryByte(t *testing.T) {
	for _, mode := range []func(*setup){oneLoop, streamBodies} {
		origin := newRawOrigin(t)
		s := newSite(t, origin.address(), mode)
		client := s.dial()
		for _, c := range []byte("\r\nPOST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\nX-Sum: 1\r\n\r\n") {
			client.send(string(c))
			s.advance(0)
		}
		upstream := origin.accept()
		request, err := http.ReadRequest(upstream.reader)
		must(t, err)
		var body strings.Builder
		must(t, request.Write(&body))
		if !strings.Contains(body.String(), "X-Sum: 1") && request.Trailer.Get("X-Sum") != "1" {
			t.Fatalf("the upstream got %q", body.String())
		}
		for _, c := range []byte("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n") {
			upstream.send(string(c))
			s.advance(0)
		}
		if got := client.reply().is(t, 200, "ok"); got.Header.Get("Date") == "" {
			t.Error("no Date was added")
		}
	}
}

func TestPipelinedRequestsAreAnsweredInOrder(t *testing.T) {
	for _, mode := range []func(*setup){oneLoop, streamBodies} {
		client := newSite(t, serve(t, echo), mode).dial()
		var requests strings.Builder
		body := func(i int) string { return strings.Repeat(fmt.Sprint(i, " "), 1+i*i*3) }
		for i := range 60 {
			if i%2 == 0 {
				requests.WriteString(post(body(i)))
			} else {
				requests.WriteString(postChunked(body(i)) + "\r\n")
			}
		}
		go client.Write([]byte(requests.String())) //nolint:errcheck // a failure shows in the replies
		for i := range 60 {
			if got := client.reply().is(t, 200); got.body != body(i) {
				t.Fatalf("reply %d is %.40q", i, got.body)
			}
		}
	}
}

func TestBadReplyIs502(t *testing.T) {
	for _, sent := range []string{
		"junk\r\n\r\n", "\x00\x01", "HTTP/1.1 000 OK\r\n\r\n",
		"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
		"HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n",
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n", "HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\n\r\n",
		"HTTP/1.1 200 OK\r\nA: " + strings.Repeat("x", 200<<10),
	} {
		_, client, upstream, _ := scripted(t, get)
		go upstream.Write([]byte(sent)) //nolint:errcheck // the proxy may hang up first
		client.reply().is(t, 502, `"reason":"upstream_error"`)
	}
}

func TestStaleConnectionRetriesOnlyWhatIsHarmless(t *testing.T) {
	origin := newRawOrigin(t)
	client := newSite(t, origin.address()).dial()
	answerOne := func() *peer {
		upstream := origin.accept()
		upstream.head()
		upstream.send(okReply)
		client.reply().is(t, 200)
		return upstream
	}
	client.send(get)
	upstream := answerOne()

	client.send(get)
	upstream.head()
	upstream.Close()
	upstream = answerOne()

	client.send(post("x"))
	upstream.head()
	upstream.Close()
	client.reply().is(t, 502)
	origin.expectNoCall()
}

func TestPoolDoesNotReuse(t *testing.T) {
	for name, c := range map[string]struct {
		first, reply, second string
		between              func(*site, *peer)
	}{
		"after bytes beyond the reply": {get, okReply + "HTTP/1.1 500", get, func(*site, *peer) {}},
		"after late stray bytes":       {get, okReply, get, func(_ *site, upstream *peer) { upstream.send(okReply) }},
		"what the upstream closed":     {get, okReply, post(""), func(_ *site, upstream *peer) { upstream.Close() }},
		"an aged one for a POST":       {get, okReply, post(""), func(s *site, _ *peer) { s.advance(1500 * time.Millisecond) }},
		"one that has idled out":       {get, okReply, get, func(s *site, upstream *peer) { s.advance(16 * time.Second); upstream.expectEnd() }},
		"after Connection: close":      {get, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n", get, func(*site, *peer) {}},
		"one that was authenticated":   {"GET / HTTP/1.1\r\nHost: a\r\nAuthorization: NTLM abc\r\n\r\n", okReply, get, func(*site, *peer) {}},
	} {
		t.Run(name, func(t *testing.T) {
			origin := newRawOrigin(t)
			s := newSite(t, origin.address())
			client := s.dial()
			client.send(c.first)
			upstream := origin.accept()
			upstream.head()
			upstream.send(c.reply)
			client.reply().is(t, 200)
			c.between(s, upstream)

			client.send(c.second)
			fresh := origin.accept()
			fresh.head()
			fresh.send("HTTP/1.1 201 Created\r\nContent-Length: 0\r\n\r\n")
			client.reply().is(t, 201)
		})
	}
}

func TestUpstreamFailures(t *testing.T) {
	dead := newRawOrigin(t)
	dead.Close()
	s := newSite(t, dead.address())
	for range 3 {
		s.ask(get).is(t, 502, "upstream_error")
	}
	if n := strings.Count(s.events.String(), "upstream is down"); n != 1 {
		t.Errorf("%d lines say that the upstream is down", n)
	}

	s.reload(func(s *setup) {
		s.Upstreams = map[string]netedge.UpstreamOptions{"default": {Servers: []string{dead.address(), serve(t, echo)}}}
	})
	for range 4 {
		s.advance(3 * time.Second)
		s.ask(post("x")).is(t, 200, "x")
	}

	s, client, upstream, _ := scripted(t, get)
	s.advance(61 * time.Second)
	client.reply().is(t, 504, "upstream_timeout")
	upstream.expectEnd()
}

func TestUpstreamByNameAndUnixSocket(t *testing.T) {
	_, port, _ := net.SplitHostPort(serve(t, echo))
	newSite(t, "localhost:"+port).ask(post("by name")).is(t, 200, "by name")

	path := filepath.Join(t.TempDir(), "s")
	listener, err := net.Listen("unix", path)
	must(t, err)
	server := &http.Server{Handler: http.HandlerFunc(echo)}
	go server.Serve(listener) //nolint:errcheck // ends with Close
	defer server.Close()
	newSite(t, "unix:"+path).ask("POST / HTTP/1.0\r\nContent-Length: 4\r\n\r\nunix").is(t, 200, "unix")
}

func TestClientThatLeavesCancelsItsRequest(t *testing.T) {
	s, client, upstream, _ := scripted(t, get)
	client.Close()
	upstream.expectEnd()
	s.untilEmpty()

	s, client, upstream, _ = scripted(t, get)
	upstream.send("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
	client.head()
	client.Close()
	s.advance(2 * time.Second)
	upstream.expectEnd()
}

func TestHalfClosedClientStillGetsItsReply(t *testing.T) {
	s, client, upstream, _ := scripted(t, get)
	must(t, client.CloseWrite())
	s.advance(30 * time.Second)
	upstream.send("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\no")
	s.advance(30 * time.Second)
	upstream.send("k")
	client.reply().is(t, 200, "ok")
	client.expectEnd()
}

func post(body string) string {
	return fmt.Sprintf("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
}

func postChunked(body string) string {
	return fmt.Sprintf("POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", len(body), body)
}
