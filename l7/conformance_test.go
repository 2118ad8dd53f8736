package l7_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"seawall/l7"
	"seawall/l7/internal/pipeline"
	"seawall/l7/policy"
	"seawall/netedge"
)

func upgradeTo(protocols string) string { return getWith("Connection: Upgrade", "Upgrade: "+protocols) }

func TestAnUpgradeToAnyProtocolBecomesATunnel(t *testing.T) {
	for name, c := range map[string]struct{ request, body, offered, answer, told string }{
		"a GET":                 {upgradeTo("tcp"), "", "tcp", "Upgrade: tcp\r\n", "tcp"},
		"a POST with a body":    {"POST /exec HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: tcp\r\nContent-Length: 2\r\n\r\n", "{}", "tcp", "Upgrade: tcp\r\n", "tcp"},
		"one of several":        {upgradeTo("h2c, SPDY/3.1, WebSocket"), "", "SPDY/3.1, WebSocket", "Upgrade: websocket/13\r\n", "websocket/13"},
		"a 101 that names none": {upgradeTo("tcp"), "", "tcp", "", "tcp"},
	} {
		t.Run(name, func(t *testing.T) {
			_, client, upstream, head := scripted(t, c.request+c.body, withCache)
			if !strings.Contains(head, "Connection: Upgrade\r\nUpgrade: "+c.offered+"\r\n") {
				t.Fatalf("the upstream got %q", head)
			}
			upstream.expect(c.body)
			upstream.send("HTTP/1.1 101 UPGRADED\r\nConnection: Upgrade\r\n" + c.answer + "\r\nhello")
			if head := client.head(); !strings.HasPrefix(head, "HTTP/1.1 101 ") || !strings.Contains(head, "Upgrade: "+c.told+"\r\n") {
				t.Fatalf("the client got %q", head)
			}
			client.expect("hello")
			client.send("input")
			must(t, client.CloseWrite())
			upstream.expect("input")
			upstream.expectEnd()
			upstream.send("output")
			client.expect("output")
		})
	}
}

func TestNoTunnelCarriesRequestsPastTheLimits(t *testing.T) {
	for _, c := range []struct{ offered, answered string }{{"h2c", "h2c"}, {"HTTP/2.0", "HTTP/2.0"}, {"TLS/1.2", "TLS/1.2"}, {"h2c, tcp", "h2c"}, {"tcp", "other"}} {
		_, client, upstream, head := scripted(t, upgradeTo(c.offered))
		if strings.Contains(head, c.answered) {
			t.Errorf("the upstream got %q", head)
		}
		upstream.send("HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: " + c.answered + "\r\n\r\n")
		client.reply().is(t, 502)
	}
}

func TestA426KeepsItsUpgrade(t *testing.T) {
	_, client, upstream, _ := scripted(t, get)
	upstream.send("HTTP/1.1 426 Upgrade Required\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n" + okLength)
	client.reply().is(t, 426, "ok").withFields(t, "Upgrade", "websocket", "Connection", "Upgrade")
}

func TestAStatusAbove599PassesAndCountsAsAnError(t *testing.T) {
	overEveryTransport(t, func(t *testing.T, open func(string, ...func(*setup)) visit) {
		v := open(serve(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(999) }))
		v.do(v.request("GET", "/", nil)).is(t, 999)
		v.until("it is counted", func(netedge.Census) bool { return v.proxy.Traffic().Passed[5] == 1 })
	})
}

func TestTheLogsSayWhatTheUpstreamDid(t *testing.T) {
	var accessLog lockedBuffer
	origin := newRawOrigin(t)
	s := newSite(t, origin.address(), func(s *setup) { s.accessLog = &accessLog })
	says := func(cause string) {
		t.Helper()
		s.until("both logs say "+cause, func(netedge.Census) bool {
			return strings.Contains(accessLog.String(), cause+`"`) && strings.Contains(s.events.String(), cause+`"`)
		})
	}
	for cause, fail := range map[string]func(*peer){
		"closed its connection without a reply":     func(upstream *peer) { upstream.Close() },
		"without a reply: connection reset by peer": func(upstream *peer) { _ = upstream.SetLinger(0); upstream.Close() },
		"before the end of the reply":               func(upstream *peer) { upstream.send(okReply[:len(okReply)-1]); upstream.Close() },
		"no status line":                            func(upstream *peer) { upstream.send("SSH-2.0-secret\r\n") },
		"the upstream was silent for too long":      func(*peer) { s.advance(time.Minute) },
	} {
		s.dial().send(get)
		fail(origin.next("/"))
		says(cause)
	}
	origin.Close()
	if got := s.ask(get).is(t, 502); strings.Contains(got.body, "refused") {
		t.Errorf("the client is told %q", got.body)
	}
	says("connection refused")
	s.logged("secret", 0)
}

func TestTLSClientsOfHTTP10AreServedAndIdleOnesGetAClosureAlert(t *testing.T) {
	s := newSite(t, serve(t, echo), withTLS(t))
	raw := s.dial()
	client := tls.Client(raw.TCPConn, s.clientTLS("http/1.0"))
	askOver(t, client, "GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n")
	s.advance(time.Minute)
	if record, _ := raw.rest(); record == "" {
		t.Error("the connection ends without an alert")
	}
}

func TestMaxForwardsCountsDown(t *testing.T) {
	s := newPolicySite(t)
	s.do("OPTIONS /\nMax-Forwards: 0").is(t, 200)
	s.do("TRACE /\nmax-forwards: 00").is(t, 501)
	if s.calls.Load() != 0 {
		t.Error("the upstream was called")
	}
	for request, want := range map[string]string{
		"OPTIONS /x\nMax-Forwards: 1": "0", "TRACE /\nMax-Forwards: 10": "9", "TRACE /\nMax-Forwards: 99999999999999999999": "4294967294",
		"OPTIONS /\nMax-Forwards: many": "many", "GET /\nMax-Forwards: 0": "0",
	} {
		if got := s.do(request); strings.Count(got.body, "Max-Forwards") != 1 || !strings.Contains(got.body, "Max-Forwards: "+want+"\r\n") {
			t.Errorf("%q reaches the upstream as %q", request, got.body)
		}
	}
}

func TestOurOwn401NamesAScheme(t *testing.T) {
	s := newPolicySite(t, func(s *setup) {
		s.Keys["api"] = policy.Key{Header: "X-Key"}
		for _, key := range []string{"user", "api"} {
			limit := windowOf(9, key)
			limit.IfMissing = policy.Refuse
			s.Limits[key] = limit
			s.route("/"+key, key)
		}
	})
	s.do("GET /user").is(t, 401).withFields(t, "WWW-Authenticate", `Bearer realm="Seawall"`)
	s.do("GET /api").is(t, 401).withFields(t, "WWW-Authenticate", `Key realm="Seawall"`)
}

func TestTheUpstreamLearnsOfHTTPSInFrontOfUs(t *testing.T) {
	const proxyHeader = "\r\n\r\n\x00\r\nQUIT\n\x21\x11\x00\x18\xcb\x00\x71\x07\xc0\x00\x02\x01\xc3\x50\x01\xbb\x04\x00\x01\x00\x20\x00\x05"
	proxyProtocol := func(s *setup) { s.rules.ProxyProtocol, s.ClientIPHeader = true, "" }
	untrusted := func(s *setup) { s.rules.Trusted = nil }
	for request, c := range map[string]struct {
		proto  string
		change func(*setup)
	}{
		proxyHeader + "\x01\x00\x00\x00\x00" + get:                                           {"https", proxyProtocol},
		proxyHeader + "\x00\x00\x00\x00\x00" + get:                                           {"http", proxyProtocol},
		getWith("Forwarded: proto=https"):                                                    {"https", oneLoop},
		getWith(`Forwarded: For="[2001:db8::1]:1"; Proto="HTTPS"`):                           {"https", oneLoop},
		getWith("Forwarded: for=192.0.2.1;proto=https, for=127.0.0.1;proto=http"):            {"https", oneLoop},
		getWith("Forwarded: for=10.0.0.1;proto=https, for=192.0.2.1;proto=http"):             {"http", oneLoop},
		getWith("Forwarded: proto=https", "X-Forwarded-Proto: http"):                         {"http", oneLoop},
		getWith("X-Forwarded-Proto: https, http"):                                            {"https, http", oneLoop},
		getWith("X-Forwarded-Ssl: on"):                                                       {"https", oneLoop},
		getWith("X-Forwarded-Scheme: https"):                                                 {"https", oneLoop},
		getWith("Forwarded: proto=https", "X-Forwarded-Ssl: on", "X-Forwarded-Proto: https"): {"http", untrusted},
	} {
		s := newPolicySite(t, everywhere(windowOf(9, "visitor")), c.change)
		got := s.ask(request)
		if !strings.Contains(got.body, "X-Forwarded-Proto: "+c.proto+"\r\n") || got.Cookies()[0].Secure != (c.proto != "http") {
			t.Errorf("%q: the upstream got %q, and the client %q", request, got.body, got.Header["Set-Cookie"])
		}
	}
}

func TestABalancerThatAppendsItsOwnAddressGetsAWarning(t *testing.T) {
	t.Parallel() // it waits for a round of the real clock
	s := newPolicySite(t, noClientLimits)
	for i := range 30 {
		s.ask(getWith(fmt.Sprintf("X-Forwarded-For: 203.0.113.%d,192.0.2.9", i))).is(t, 200)
	}
	s.until("the warning", func(netedge.Census) bool {
		time.Sleep(20 * time.Millisecond)
		return strings.Contains(s.events.String(), "add --trusted-proxy 192.0.2.9")
	})
}

func TestADrainEndsAnEventStreamBetweenEvents(t *testing.T) {
	overEveryTransport(t, func(t *testing.T, open func(string, ...func(*setup)) visit) {
		origin := newRawOrigin(t)
		v := open(origin.address())
		begin := func(method, first string) (*http.Response, *peer) {
			answer := v.begin(v.request(method, "/", nil))
			upstream := origin.accept()
			upstream.head()
			upstream.send(okLine + "Content-Type: text/event-stream\r\n\r\n" + first)
			response := answer()
			_, err := io.ReadFull(response.Body, make([]byte, len(first)))
			must(t, err)
			return response, upstream
		}
		quiet, _ := begin("GET", "data: 1\r\n\r\n")
		halfway, halfwayUpstream := begin("GET", "data: 1\n")
		stuck, _ := begin("GET", "data: 1")
		posted, postedUpstream := begin("POST", "data: 1\n\n")
		v.listener.Close()
		cut := make(chan int, 1)
		go func() { cut <- v.stop(context.Background()) }()

		v.whole(quiet).is(t, 200)
		halfwayUpstream.send("data: 2\n\n")
		v.whole(halfway).is(t, 200, "data: 2\n\n")
		v.advance(time.Second)
		v.whole(stuck).is(t, 200)
		// Nobody sends a POST again, so its stream runs on.
		postedUpstream.send("data: last\n\n")
		postedUpstream.Close()
		v.whole(posted).is(t, 200, "last")
		v.until("the drain ends", func(netedge.Census) bool { v.advance(time.Millisecond); return len(cut) == 1 })
		if n := <-cut; n != 0 {
			t.Errorf("%d connections were cut", n)
		}
	})
}

func TestAPostOfWhichNothingLeftIsSentAgain(t *testing.T) {
	for _, body := range []string{"small", strings.Repeat("spooled ", 20<<10)} {
		origin := newRawOrigin(t)
		s := newSite(t, origin.address(), oneLoop)
		client := s.dial()
		client.send(get)
		pooled := origin.next("/")
		pooled.send(okReply)
		client.reply().is(t, 200)
		// The reset comes while the loop runs the request, so no event has told of it.
		s.reload(func(setup *setup) {
			setup.rules.Protocol = l7.Extended{Proxy: s.proxy, Step: func(r *pipeline.Request, _ pipeline.Steps) error {
				err := r.ReceiveBody()
				_ = pooled.SetLinger(0)
				pooled.Close()
				return err
			}}
		})
		client.send(post(body))
		fresh := origin.accept()
		fresh.head()
		fresh.expect(body)
		fresh.send(okReply)
		client.reply().is(t, 200, "ok")
	}
}
