package l7_test

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"seawall/l7/policy"
	"seawall/netedge"
)

const closingReply = "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"

func seats(n int) func(*setup) {
	return func(s *setup) { s.Pools = map[string]policy.Pool{"default": {Seats: n, Streams: 2}} }
}

func getPath(path string) string { return "GET " + path + " HTTP/1.1\r\nHost: a\r\n\r\n" }

// queue sends a request and returns once the proxy has taken it in.
func (s *site) queue(source, request string) *peer {
	client := s.dialFrom(source)
	client.send(request)
	s.advance(0)
	s.advance(time.Millisecond)
	return client
}

// next takes the upstream's next request, which must be for the path.
func (o rawOrigin) next(path string) *peer {
	o.t.Helper()
	upstream := o.accept()
	if head := upstream.head(); !strings.Contains(head, " "+path+" ") {
		o.t.Fatalf("the upstream got %q, want %s", head, path)
	}
	return upstream
}

func TestQueueServesARegularBeforeStrangers(t *testing.T) {
	origin := newRawOrigin(t)
	s := newSite(t, origin.address(), seats(1))
	regular := s.queue("127.0.1.1", get)
	origin.next("/").send(closingReply)
	regular.reply().is(t, 200)
	s.advance(10 * time.Second)

	first := s.queue("127.0.2.1", getPath("/1"))
	busy := origin.next("/1")
	early, late := s.queue("127.0.3.1", getPath("/2")), s.queue("127.0.4.1", getPath("/3"))
	regular.send(getPath("/4"))
	s.advance(time.Second)
	origin.expectNoCall()

	// The seat is free once the head has come, while the body still flows.
	busy.send("HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n")
	origin.next("/4").send(closingReply)
	regular.reply().is(t, 200)
	newest := origin.next("/3")
	s.advance(time.Second)
	if got := early.reply().is(t, 503, `"reason":"overload"`); got.Header.Get("Retry-After") != "2" {
		t.Errorf("Retry-After is %q", got.Header.Get("Retry-After"))
	}
	newest.send(closingReply)
	late.reply().is(t, 200)
	busy.send("x")
	first.reply().is(t, 200, "x")
}

func TestRequestOfAClientThatLeftIsNeverSent(t *testing.T) {
	origin := newRawOrigin(t)
	s := newSite(t, origin.address(), seats(1))
	s.queue("127.0.1.1", get)
	busy := origin.next("/")
	waiting := s.queue("127.0.2.1", getPath("/waiting"))
	must(t, waiting.CloseWrite())
	s.queue("127.0.3.1", getPath("/left")).Close()
	s.until("the leaver is gone", func(c netedge.Census) bool { return c.Serving == 2 })
	busy.send(closingReply)
	origin.next("/waiting").send(closingReply)
	waiting.reply().is(t, 200)
	origin.expectNoCall()
}

func TestHangingUpDoesNotFreeASeatEarly(t *testing.T) {
	origin := newRawOrigin(t)
	s := newSite(t, origin.address(), seats(1))
	regular := s.queue("127.0.1.1", getPath("/search"))
	search := origin.next("/search")
	s.advance(500 * time.Millisecond)
	search.send(closingReply)
	regular.reply().is(t, 200)

	leaver := s.queue("127.0.2.1", getPath("/search"))
	search = origin.next("/search")
	leaver.Close()
	search.expectEnd()
	regular.send(get)
	s.advance(0)
	s.advance(400 * time.Millisecond)
	origin.expectNoCall()
	s.advance(200 * time.Millisecond)
	origin.next("/").send(closingReply)
	regular.reply().is(t, 200)
}

func TestQueuedStrangerGivesUpItsSlotBeforeAnIdleClient(t *testing.T) {
	origin := newRawOrigin(t)
	s := newSite(t, origin.address(), seats(1), oneLoop, func(s *setup) { s.maxConns = 3 })
	idle := s.queue("127.0.1.1", get)
	origin.next("/").send(closingReply)
	idle.reply().is(t, 200)
	s.queue("127.0.2.1", get)
	origin.next("/")
	stranger := s.queue("127.0.3.1", get)
	s.advance(300 * time.Millisecond)
	s.queue("127.0.4.1", get)
	if stranger.expectEnd(); s.edge.Census().Idle != 1 {
		t.Error("the idle client was evicted")
	}
	s.queue("127.0.5.1", get)
	if idle.expectEnd(); s.proxy.Status().Upstreams["default"].Queued != 2 {
		t.Error("a stranger was evicted as soon as it had queued")
	}
}

func TestLongRequestsHaveABudgetOfTheirOwn(t *testing.T) {
	origin := newRawOrigin(t)
	s := newSite(t, origin.address(), seats(1), streamBodies, func(s *setup) {
		poll, exempt := s.Default, s.Default
		poll.Name, poll.Match.Paths, poll.LongPoll = "poll", []string{"/poll"}, true
		exempt.Name, exempt.Match.Paths, exempt.Exempt = "health", []string{"/health"}, true
		s.Routes = []policy.Route{poll, exempt}
	})
	polling := s.queue("127.0.1.1", getPath("/poll"))
	poll := origin.next("/poll")
	s.queue("127.0.2.1", postHead(10))
	origin.next("/")
	s.queue("127.0.3.1", getPath("/seated"))
	origin.next("/seated")
	s.queue("127.0.4.1", getPath("/health"))
	origin.next("/health")

	s.ask(getPath("/poll")).is(t, 503)
	s.ask(handshake).is(t, 503)
	poll.send(closingReply)
	polling.reply().is(t, 200)
	s.advance(0)
	s.queue("127.0.5.1", getPath("/poll"))
	origin.next("/poll")
}

func TestLeastBusyServerAndOneRetryElsewhere(t *testing.T) {
	origins := []rawOrigin{newRawOrigin(t), newRawOrigin(t)}
	s := newSite(t, "", func(s *setup) {
		s.Upstreams["default"] = netedge.UpstreamOptions{Servers: []string{origins[0].address(), origins[1].address()}}
	})
	s.queue("127.0.1.1", getPath("/slow"))
	origins[1].next("/slow")
	client := s.dial()
	for range 3 {
		client.send(get)
		origins[0].next("/").send(closingReply)
		client.reply().is(t, 200)
	}

	client.send(get)
	origins[0].next("/").Close()
	origins[1].next("/").send(closingReply)
	client.reply().is(t, 200)

	client.send(post("once"))
	origins[1].next("/").Close()
	client.reply().is(t, 502)
	origins[0].expectNoCall()
}

func TestSickServerGetsNoRequests(t *testing.T) {
	named := func(name string, health int) string {
		return serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/health" {
				w.WriteHeader(health)
			}
			fmt.Fprint(w, name)
		})
	}
	s := newSite(t, "", func(s *setup) {
		s.Upstreams["default"] = netedge.UpstreamOptions{Servers: []string{named("sick", 503), named("well", 200)}}
		s.Pools = map[string]policy.Pool{"default": {Health: "/health"}}
	})
	s.until("the check fails", func(netedge.Census) bool { return strings.Contains(s.events.String(), "fails its health check") })
	for range 6 {
		s.ask(get).is(t, 200, "well")
	}
}

func TestHTTPSUpstreamIsVerified(t *testing.T) {
	origin := httptest.NewTLSServer(http.HandlerFunc(echo))
	defer origin.Close()
	s := newSite(t, origin.URL)
	s.ask(get).is(t, 502)
	if !strings.Contains(s.events.String(), "unknown authority") {
		t.Error("the log does not say why")
	}

	trust := func(name string) {
		s.reload(func(s *setup) {
			s.Upstreams = map[string]netedge.UpstreamOptions{"default": {
				Servers: []string{origin.URL}, ServerName: name,
				RootCAs: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: origin.Certificate().Raw}),
			}}
		})
	}
	trust("other.test")
	s.ask(get).is(t, 502)
	trust("")
	client := s.dial()
	for _, size := range []int{0, 1, 20 << 10, 9 << 20, 5} {
		if body := noise(size); client.ask(post(body)).is(t, 200).body != body {
			t.Fatalf("%d bytes came back damaged", size)
		}
	}
}

func TestCacheHitsEarnStanding(t *testing.T) {
	origin := newRawOrigin(t)
	s := newSite(t, origin.address(), seats(1), func(s *setup) { s.CacheSize = 1 << 20 })
	first := s.queue("127.0.1.1", get)
	origin.next("/").send("HTTP/1.1 200 OK\r\nCache-Control: max-age=60\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
	first.reply().is(t, 200)
	reader := s.dialFrom("127.0.2.1")
	reader.ask(get).is(t, 200)
	s.advance(10 * time.Second)

	s.queue("127.0.3.1", getPath("/busy"))
	busy := origin.next("/busy")
	reader.send(getPath("/search"))
	s.queue("127.0.4.1", getPath("/stranger"))
	busy.send(closingReply)
	origin.next("/search")
}
