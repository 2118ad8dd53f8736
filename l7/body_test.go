package l7_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"seawall/netedge"
)

var bodyModes = map[string]func(*setup){"buffer": func(*setup) {}, "stream": streamBodies}

func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(data)
	return string(data)
}

func postHead(size int, fields ...string) string {
	return fmt.Sprintf("POST / HTTP/1.1\r\nHost: a\r\n%sContent-Length: %d\r\n\r\n", strings.Join(fields, ""), size)
}

func TestBodiesArriveIntact(t *testing.T) {
	for name, mode := range bodyModes {
		t.Run(name, func(t *testing.T) {
			client := newSite(t, serve(t, echo), mode).dial()
			for _, size := range []int{1, 2 << 10, 32 << 10, 32<<10 + 1, 128 << 10, 9 << 20} {
				body := noise(size)
				for _, request := range []string{post(body), postChunked(body)} {
					if got := client.ask(request).is(t, 200); got.body != body {
						t.Fatalf("%d bytes came back as %d others", size, len(got.body))
					}
				}
			}
		})
	}
}

func TestBufferedBodyIsWholeBeforeTheUpstreamIsAsked(t *testing.T) {
	origin := newRawOrigin(t)
	s := newSite(t, origin.address())
	client := s.dial()
	client.send(postHead(100<<10) + noise(100<<10-1))
	s.advance(time.Second)
	origin.expectNoCall()
	client.send("x")
	upstream := origin.accept()
	upstream.head()
	upstream.expect(noise(100<<10-1) + "x")
}

func TestExpectContinue(t *testing.T) {
	for _, mode := range bodyModes {
		client := newSite(t, serve(t, echo), mode).dial()
		client.send(postHead(2, "Expect: 100-Continue\r\n"))
		client.expect("HTTP/1.1 100 Continue\r\n\r\n")
		client.ask("hi").is(t, 200, "hi")
	}
}

func TestBodyOverTheCapGetsAReadable413(t *testing.T) {
	huge := noise(4 << 20)
	for name, mode := range bodyModes {
		t.Run(name, func(t *testing.T) {
			whole := make(chan int, 16)
			s := newSite(t, serve(t, func(_ http.ResponseWriter, r *http.Request) {
				if body, err := io.ReadAll(r.Body); err == nil {
					whole <- len(body)
				}
			}), mode, func(s *setup) { s.Default.MaxBody = 1024 })
			for _, request := range []string{
				post(huge), postChunked(huge), postHead(len(huge), "Expect: 100-continue\r\n"), post(huge[:1025]), postChunked(huge[:1025]),
			} {
				client := s.dial()
				if got := client.ask(request).is(t, 413, `"reason":"size"`); !got.Close {
					t.Error("the 413 does not close the connection")
				}
				client.expectEnd()
			}
			s.ask(post(huge[:1024])).is(t, 200)
			s.ask(postChunked(huge[:1024])).is(t, 200)
			if len(whole) != 2 || <-whole != 1024 || <-whole != 1024 {
				t.Error("the upstream got a whole request over the cap")
			}
		})
	}
}

func TestUpstreamAnswersDuringAStreamedUpload(t *testing.T) {
	big := func(s *setup) { s.Default.MaxBody, s.Default.RiskSize = 0, 0 }
	body := noise(20 << 20)

	_, client, upstream, _ := scripted(t, postHead(len(body)), streamBodies, big)
	go client.Write([]byte(body)) //nolint:errcheck // the proxy may hang up first
	upstream.send("HTTP/1.1 401 Unauthorized\r\nContent-Length: 2\r\n\r\nno")
	upstream.Close()
	client.reply().is(t, 401, "no")

	_, client, upstream, _ = scripted(t, postHead(len(body)), streamBodies, big)
	go client.Write([]byte(body)) //nolint:errcheck // a failure shows in the echo
	upstream.send(fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n", len(body)))
	go io.CopyN(upstream, upstream.reader, int64(len(body))) //nolint:errcheck // likewise
	if got := client.reply().is(t, 200); got.body != body {
		t.Fatalf("the echo has %d bytes", len(got.body))
	}
}

func TestUploadThatBreaksOffNeverLooksWhole(t *testing.T) {
	_, client, upstream, _ := scripted(t, "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n", streamBodies)
	upstream.expect("3\r\nabc\r\n")
	client.send("oops\r\n")
	client.reply().is(t, 400, "malformed")
	if rest, err := upstream.rest(); rest != "" || err == nil {
		t.Fatalf("the upstream read %q, %v; want a reset", rest, err)
	}
}

func TestSlowReaderDoesNotHoldTheUpstream(t *testing.T) {
	body := noise(24 << 20)
	s, client, upstream, _ := scripted(t, get)
	s.sendWhole(upstream, body)
	if got := client.reply().is(t, 200); got.body != body {
		t.Fatal("the spooled reply is damaged")
	}
}

func TestReplyBeyondItsSpoolFollowsTheReader(t *testing.T) {
	body := noise(24 << 20)
	_, client, upstream, _ := scripted(t, get, func(s *setup) { s.SpoolSize = 1<<20 + 1234 })
	go fmt.Fprintf(upstream, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
	if got := client.reply().is(t, 200); got.body != body {
		t.Fatal("the reply is damaged")
	}
}

func TestStalledUploadGivesItsSpoolToAMovingOne(t *testing.T) {
	s := newSite(t, serve(t, echo), func(s *setup) { s.SpoolSize = 1 << 20 })
	stalled := s.dialFrom("127.0.0.2")
	stalled.send(postHead(1<<20) + noise(900<<10))
	for range 20 {
		s.advance(50 * time.Millisecond)
	}

	client, body := s.dial(), noise(600<<10)
	go client.Write([]byte(post(body))) //nolint:errcheck // a failure shows in the reply
	s.until("the stalled upload is evicted", func(c netedge.Census) bool {
		s.advance(time.Millisecond)
		return c.Refused["evicted"] == 1 && c.Serving == 0
	})
	if got := client.reply().is(t, 200); got.body != body {
		t.Fatal("the body is damaged")
	}
	stalled.expectEnd()

	s.ask(postHead(2<<20)).is(t, 413)
	if !strings.Contains(s.events.String(), "--spool-size, or --body stream") {
		t.Error("the log does not name the setting")
	}
}
