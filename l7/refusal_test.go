package l7_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"seawall/l7/policy"
	"seawall/netedge"
)

func TestMalformedRequestsNeverReachTheUpstream(t *testing.T) {
	origin := newRawOrigin(t)
	s := newSite(t, origin.address())
	with := func(fields string) string { return "POST / HTTP/1.1\r\nHost: a\r\n" + fields + "\r\n\r\n" }
	for _, request := range []string{
		"GET / HTTP/1.1\nHost: a\n\n", "GET / HTTP/1.1\r\nHost: a\n\r\n", "GET / HTTP/1.1\r\n\r\n", "GET /\r\n\r\n",
		"GET / HTTP/9.9\r\nHost: a\r\n\r\n", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "\x16\x03\x01\x02\x00", "\r\n\r\n\r\n",
		"CONNECT a:443 HTTP/1.1\r\nHost: a\r\n\r\n", "GET /#x HTTP/1.1\r\nHost: a\r\n\r\n", "GET  / HTTP/1.1\r\nHost: a\r\n\r\n",
		"GET * HTTP/1.1\r\nHost: a\r\n\r\n", "GET ftp://a/ HTTP/1.1\r\nHost: a\r\n\r\n", "GET http://u@a/ HTTP/1.1\r\nHost: a\r\n\r\n",
		"GET / HTTP/1.1\r\nHost: a b/c@d\r\n\r\n", "POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n",
		with("Host: b"), with("X Y: 1"), with("X : 1"), with("X: 1\r\n folded"), with("X: a\x00b"), with("X: a\rb"), with(": 1"),
		with("Content-Length: 1\r\nContent-Length: 1"), with("Content-Length: +1"), with("Content-Length: 1, 1"),
		with("Content-Length: 99999999999999999999"), with("Content-Length: 1\r\nTransfer-Encoding: chunked"),
		with("Transfer-Encoding: identity"), with("Transfer-Encoding: gzip, chunked"), with("Content-Type: a/b\r\nContent-Type: c/d"),
		with("Transfer-Encoding: chunked") + "1\nx\r\n0\r\n\r\n", with("Transfer-Encoding: chunked") + "1\r\nxy\r\n0\r\n\r\n",
		with("Transfer-Encoding: chunked") + "10000000000000001\r\nx\r\n0\r\n\r\n",
	} {
		client := s.dial()
		if got := client.ask(request); got.StatusCode != http.StatusBadRequest || !got.Close {
			t.Errorf("%q got %s", request, got.Status)
		}
		client.expectEnd()
	}
	origin.expectNoCall()
}

func TestHeadSizeCap(t *testing.T) {
	s := newSite(t, serve(t, echo))
	sized := func(size int) string {
		const start = "GET / HTTP/1.1\r\nHost: a\r\nCookie: "
		return start + strings.Repeat("x", size-len(start)-4) + "\r\n\r\n"
	}
	fields := func(n int) string { return "GET / HTTP/1.1\r\nHost: a\r\n" + strings.Repeat("A: 1\r\n", n-1) + "\r\n" }
	s.ask(sized(32<<10)).is(t, 200)
	s.ask(fields(128)).is(t, 200)
	for _, request := range []string{sized(32<<10 + 1), sized(1 << 20), fields(129)} {
		s.ask(request).is(t, 431, `"reason":"header_size"`)
	}
	s.ask("GET /"+strings.Repeat("x", 40<<10)).is(t, 414, `"reason":"header_size"`)
}

func TestRefusalSaysWhenToComeBack(t *testing.T) {
	s := newSite(t, serve(t, echo), func(s *setup) { s.Default.Rate, s.Default.Burst = perSecond(5), 1 })
	client := s.dial()
	client.ask(get).is(t, 200)
	got := client.ask(get).is(t, 429)
	if want := `^{"error":"Too Many Requests","reason":"rate","limit":"ip","retry_after":1,"reference":"\w{4}-\w{4}-\w{4}"}\n$`; !regexp.MustCompile(want).MatchString(got.body) {
		t.Errorf("body %q", got.body)
	}
	for name, want := range map[string]string{"Retry-After": "1", "Cache-Control": "no-store", "Content-Type": "application/json", "Server": ""} {
		if got.Header.Get(name) != want {
			t.Errorf("%s is %q", name, got.Header.Get(name))
		}
	}
	client.ask("GET /<script> HTTP/1.1\r\nHost: a\r\nAccept: text/html,*/*\r\n\r\n").is(t, 429, "<h1>Too many requests</h1>")
	client.send("HEAD / HTTP/1.1\r\nHost: a\r\n\r\n")
	client.head()
	client.ask(post("a body that came with its head")).is(t, 429)
	s.advance(time.Second)
	client.ask(get).is(t, 200)

	if events := s.events.String(); strings.Count(events, "msg=refused") != 1 || !strings.Contains(events, "setting=--rate") {
		t.Errorf("want one line that names the flag, got:\n%s", events)
	}
}

func from(fields ...string) string {
	return "GET / HTTP/1.1\r\nHost: a\r\n" + strings.Join(fields, "\r\n") + "\r\n\r\n"
}

func TestClientsBehindATrustedProxyAreCountedApart(t *testing.T) {
	s := newSite(t, serve(t, echo), trustLoopback, func(s *setup) { s.Default.Rate = perMinute(1) })
	client := s.dial()
	for _, c := range []struct {
		forwardedFor string
		want         int
	}{
		{"203.0.113.7:50001", 200}, {"203.0.113.7:50002", 429}, {"203.0.113.8:50001", 200},
		{"[2001:db8::1]:443", 200}, {"[2001:db8::1]", 429}, {"2001:db8::1", 429},
		{"198.51.100.1\r\nX-Forwarded-For: 203.0.113.7", 429}, {"::ffff:203.0.113.8", 429},
		{"10.8.0.5", 200}, {"fe80::1%eth0", 200}, {"fe80::1", 429},
		{"2001:db8:0:1::a", 200}, {"2001:DB8:0:1::b", 429}, {"2001:db8:0:2::a", 200},
	} {
		if got := client.ask(from("X-Forwarded-For: " + c.forwardedFor)); got.StatusCode != c.want {
			t.Errorf("%q got %d, want %d", c.forwardedFor, got.StatusCode, c.want)
		}
	}
	stranger := s.dialFrom("127.0.0.2")
	stranger.ask(from("X-Forwarded-For: 192.0.2.1")).is(t, 200)
	stranger.ask(from("X-Forwarded-For: 192.0.2.2")).is(t, 429)
}

func TestForwardingFieldsOfATrustedProxy(t *testing.T) {
	_, _, _, head := scripted(t, from("X-Forwarded-For: 1.1.1.1", "X-Forwarded-Proto: https", "X-Real-IP: 1.1.1.1", "X-Forwarded-For: 203.0.113.7"), trustLoopback)
	if want := from("X-Forwarded-Proto: https", "X-Forwarded-For: 1.1.1.1, 203.0.113.7, 127.0.0.1", "X-Real-IP: 203.0.113.7", "X-Forwarded-Host: a"); head != want {
		t.Errorf("the upstream got %q", head)
	}
	_, _, _, head = scripted(t, from("CF-Connecting-IP: 1.1.1.1", "cf_connecting_ip: 1.1.1.1"), func(s *setup) { s.ClientIPHeader = "CF-Connecting-IP" })
	if strings.Contains(head, "1.1.1.1") {
		t.Errorf("an untrusted claim was forwarded: %q", head)
	}
}

func TestAllowAndDenyBehindATrustedProxy(t *testing.T) {
	s := newSite(t, serve(t, echo), trustLoopback, func(s *setup) {
		s.Default.Rate, s.Allow, s.Deny = perMinute(1), addrSet("203.0.113.7/32"), addrSet("203.0.113.0/24")
	})
	s.ask(from("X-Forwarded-For: 203.0.113.8")).is(t, 403, `"reason":"denied"`)
	for range 3 {
		s.ask(from("X-Forwarded-For: 203.0.113.7")).is(t, 200)
	}
}

func TestPageLoadIsNeverRefused(t *testing.T) {
	s := newSite(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		if _, _ = io.Copy(io.Discard, r.Body); r.URL.Path == "/0" {
			http.NotFound(w, r)
		}
	}))
	var browser sync.WaitGroup
	for range 6 {
		client := s.dial()
		browser.Go(func() {
			for i := range 10 {
				if got := client.ask(fmt.Sprintf("GET /%d HTTP/1.1\r\nHost: a\r\n\r\n", i%4)); got.StatusCode == http.StatusTooManyRequests {
					t.Error("an asset was refused")
				}
			}
		})
	}
	browser.Wait()
	s.ask(post(noise(8<<20))).is(t, 200)
}

func TestJointRule(t *testing.T) {
	for name, large := range map[string]string{"declared": post(noise(2000)), "chunked": postChunked(noise(2000))} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, serve(t, echo), func(s *setup) { s.Default.RiskSize, s.Default.RiskRate = 500, perSecond(10) })
			passed := func(request string, perSecond, seconds int) (n int) {
				for range perSecond * seconds {
					if got := s.ask(request); got.StatusCode == http.StatusOK {
						n++
					} else {
						got.is(t, 429, `"reason":"joint"`)
					}
					s.advance(time.Second / time.Duration(perSecond))
				}
				return n
			}
			if n := passed(large, 1, 20); n != 20 {
				t.Fatalf("%d of 20 large, slow requests passed", n)
			}
			if n := passed(get, 50, 2); n != 100 {
				t.Fatalf("%d of 100 small, fast requests passed", n)
			}
			passed(large, 50, 2)
			if n := passed(large, 50, 1); n != 0 {
				t.Fatalf("%d large, fast requests passed", n)
			}
			passed(get, 50, 1)
			if n := passed(get, 50, 2); n < 9 || n > 11 {
				t.Fatalf("a tightened client got %d requests in 2 s, want 5 a second", n)
			}
			s.advance(time.Hour)
			if n := passed(large, 1, 3); n != 3 {
				t.Fatal("the client did not recover")
			}
		})
	}
}

func TestDryRunCountsAndLetsPass(t *testing.T) {
	s := newSite(t, serve(t, echo), func(s *setup) { s.Default.Rate, s.Default.MaxBody, s.DryRun = perMinute(1), 4, true })
	for range 3 {
		s.ask(get).is(t, 200)
	}
	if census := s.edge.Census(); census.WouldRefuse["rate"] != 2 || census.Refused["rate"] != 0 {
		t.Errorf("census %+v", census)
	}
	s.reload(func(s *setup) { s.DryRun = false })
	s.ask(get).is(t, 200)
	s.ask(get).is(t, 429)
}

// quietOrigin answers every read with a small reply, and allocates nothing.
func quietOrigin(t *testing.T) string {
	origin := newRawOrigin(t)
	go func() {
		conn, err := origin.Accept()
		for buffer, reply := make([]byte, 4096), []byte(okReply); err == nil; {
			if _, err = conn.Read(buffer); err == nil {
				_, err = conn.Write(reply)
			}
		}
	}()
	return origin.address()
}

// allocations returns what the whole process allocates for one request, whose reply must start with want.
func allocations(t *testing.T, conn net.Conn, request, want string) float64 {
	sent, prefix, buffer := []byte(request), []byte(want), make([]byte, 16<<10)
	ask := func() {
		_, err := conn.Write(sent)
		n, _ := conn.Read(buffer)
		if err != nil || !bytes.HasPrefix(buffer[:n], prefix) {
			t.Fatalf("got %q, %v", buffer[:n], err)
		}
	}
	ask()
	return testing.AllocsPerRun(200, ask)
}

func TestPassingAndRefusingAllocateNothing(t *testing.T) {
	s := newSite(t, quietOrigin(t), trustLoopback, func(s *setup) { s.Default.Rate, s.Default.Burst = perMinute(1), 1000 })
	client := s.dial()
	browser := from("User-Agent: b", "Accept: text/html", "Cookie: a=b", "Connection: keep-alive", "X-Forwarded-For: [2001:db8::1]:4")
	for _, request := range []string{get, browser, post("a=b")} {
		if n := allocations(t, client, request, "HTTP/1.1 200"); n != 0 {
			t.Errorf("passing %q allocates %v times", request, n)
		}
	}
	s.reload(func(s *setup) { s.Default.Rate, s.Default.Burst = perSecond(1), 1 })
	for _, request := range []string{get, browser} {
		client.ask(request)
		if n := allocations(t, client, request, "HTTP/1.1 429"); n != 0 {
			t.Errorf("refusing %q allocates %v times", request, n)
		}
	}
	s.until("both are counted", func(c netedge.Census) bool { return c.Refused["rate"] > 400 })
}

func TestACalmShieldAllocatesNothing(t *testing.T) {
	s := newSite(t, quietOrigin(t), trustLoopback, shielded, knowsFinder, membersBy(policy.Members{Header: "X-Signed-In"}),
		func(s *setup) { s.Default.Burst = 10000 })
	client := s.dial()
	cookie := cookiesOf(client.ask(wireText("GET /" + navigation)))
	for _, short := range []string{
		"GET /", "GET /" + navigation, "GET /" + navigation + cookie, "GET /a.css" + cookie + "; sid=1", "GET /" + finder, "POST /" + cookie + "; sid=1\n\na=b",
	} {
		if n := allocations(t, client, wireText(short), "HTTP/1.1 200"); n != 0 {
			t.Errorf("passing %q allocates %v times", short, n)
		}
	}
}

func TestRungsAllocateNothing(t *testing.T) {
	s := newSite(t, quietOrigin(t), trustLoopback, shielded, func(s *setup) { s.Default.Burst = 10000 })
	s.crowd(2)
	client := s.dial()
	cookie := cookiesOf(client.ask(wireText("GET /" + navigation)))
	byTheHarness := allocations(t, client, get, "HTTP/1.1 200") // it inserts a step for each request
	for _, short := range []string{"GET /" + navigation, "GET /" + navigation + cookie} {
		if n := allocations(t, client, wireText(short), "HTTP/1.1 503") - byTheHarness; n != 0 {
			t.Errorf("the rung for %q allocates %v times", short, n)
		}
	}
}
