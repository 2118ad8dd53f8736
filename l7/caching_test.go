package l7_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"seawall/counters"
	"seawall/l7/policy"
	"seawall/netedge"
)

const freshForAMinute = "Cache-Control: max-age=60"

func getWith(fields ...string) string {
	return strings.TrimSuffix(get, "\r\n") + strings.Join(fields, "\r\n") + "\r\n\r\n"
}

func withCache(s *setup) { s.CacheSize = 256 << 20 }

func noClientLimits(s *setup) {
	s.Default.Rate, s.Default.RiskRate, s.rules.ConnRate, s.rules.ConnsPerIP = counters.Rate{}, counters.Rate{}, counters.Rate{}, 0
}

// closingHead ends its connection, so that each fetch is a call of its own at a raw origin.
func closingHead(status int, fields ...string) string {
	return fmt.Sprintf("HTTP/1.1 %d Phrase\r\n%s\r\n\r\n", status, strings.Join(append(fields, "Connection: close"), "\r\n"))
}

func closingPage(status int, body string, fields ...string) string {
	return closingHead(status, append(fields, fmt.Sprint("Content-Length: ", len(body)))...) + body
}

func (r reply) cacheSays(t *testing.T, status string) reply {
	t.Helper()
	return r.withFields(t, "Cache-Status", "Seawall; "+status)
}

func (s *site) untilServing(n int) {
	s.t.Helper()
	s.until(fmt.Sprint(n, " requests are being served"), func(c netedge.Census) bool { return c.Serving == n })
}

// join sends a request that is to wait, as the nth that is being served.
func (s *site) join(n int, request string) *peer {
	s.t.Helper()
	client := s.dial()
	client.send(request)
	s.untilServing(n)
	return client
}

// cachedAt returns a site whose cache holds one page, "old" at /.
func cachedAt(t *testing.T, control string, changes ...func(*setup)) (*site, rawOrigin) {
	origin := newRawOrigin(t)
	s := newSite(t, origin.address(), append(changes, withCache)...)
	client := s.queue("127.0.0.1", get)
	origin.next("/").send(closingPage(200, "old", "Cache-Control: "+control, `ETag: "1"`))
	client.reply().is(t, 200, "old").cacheSays(t, "fwd=uri-miss; stored")
	s.untilServing(0)
	return s, origin
}

// newCachingSite has an upstream whose every reply is fresh, and says which call it was and for what.
func newCachingSite(t *testing.T, changes ...func(*setup)) *policySite {
	s := newPolicySite(t)
	origin := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "max-age=60")
		w.Header().Set("Server", "origin")
		w.Header().Set("ETag", `"1"`)
		if r.URL.Path == "/tenant" {
			w.Header().Set("Cache-Control", "public, max-age=60")
			w.Header().Set("Vary", "X-Tenant")
		}
		fmt.Fprintf(w, "call %d for %s%s.", s.calls.Add(1), r.RequestURI, r.Header.Get("X-Tenant"))
	})
	s.reload(func(s *setup) {
		s.Upstreams = map[string]netedge.UpstreamOptions{"default": {Servers: []string{origin}}}
		for _, change := range append(changes, withCache) {
			change(s)
		}
	})
	return s
}

func TestCacheAnswersUntilTheReplyIsStaleOrChanged(t *testing.T) {
	s := newCachingSite(t)
	s.do("GET /a").is(t, 200, "call 1").cacheSays(t, "fwd=uri-miss; stored")
	s.advance(20 * time.Second)
	s.do("GET /a\nCache-Control: no-cache\nPragma: no-cache").is(t, 200, "call 1").cacheSays(t, "hit; ttl=40").withFields(t, "Age", "20")
	s.do("GET /a\nIf-None-Match: \"1\"").is(t, 304)
	s.do("GET /a\nRange: bytes=5-9").is(t, 206, "1 for")
	s.client.send(wireText("HEAD /a"))
	if head := s.client.head(); !strings.Contains(head, "Content-Length: 14\r\n") || !strings.Contains(head, "hit") {
		t.Errorf("HEAD got %q", head)
	}
	s.reload(func(s *setup) { s.CacheSize *= 2 })
	s.do("GET /a").is(t, 200, "call 1")
	s.do("GET /a\nX-Forwarded-Proto: https").is(t, 200, "call 2")
	s.do("POST /a\n\nx").is(t, 200, "call 3").cacheSays(t, "fwd=method")
	s.do("GET /a\nX-Forwarded-Proto: https").is(t, 200, "call 4")
	s.advance(time.Minute)
	s.do("GET /a\nX-Forwarded-Proto: https").is(t, 200, "call 5").cacheSays(t, "fwd=stale; stored")
	s.reload(func(s *setup) { s.CacheSize = 0 })
	s.do("GET /a\nX-Forwarded-Proto: https").is(t, 200, "call 6").withFields(t, "Cache-Status", "")
}

func TestCacheFollowsTheRoutesTerms(t *testing.T) {
	s := newCachingSite(t, forwardIdentity, func(s *setup) {
		s.route("/off*").Cache.Off = true
		s.route("/poll").LongPoll = true
		s.route("/list*").Cache = policy.Cache{KeepQuery: []string{"page"}, BypassCookies: []string{"sid*"}}
	})
	s.gets("200 200", "GET /off").is(t, 200, "call 2").withFields(t, "Cache-Status", "")
	s.gets("200 200", "GET /poll").is(t, 200, "call 4")
	s.do("GET /list?page=2").is(t, 200, "call 5 for /list?page=2.")
	s.do("GET /list?page=2&utm=2\nCookie: theme=dark").is(t, 200, "call 5")
	s.do("GET /list?page=2&utm=2\nCookie: sid_2=a").is(t, 200, "call 6 for /list?page=2&utm=2.").cacheSays(t, "fwd=bypass")
	s.do("GET /tenant"+signedInAs("ann", "acme")).is(t, 200, "call 7 for /tenantacme.")
	s.do("GET /tenant\nX-Tenant: acme"+signedInAs("bob", "bolt")).is(t, 200, "call 8 for /tenantbolt.")
	s.do("GET /tenant"+signedInAs("cy", "acme")).is(t, 200, "call 7")
	for _, path := range []string{"/off/..%2Flist", "/list/..%2Foff"} {
		if got := s.gets("200 200", "GET "+path); got.Header.Get("Age") != "" {
			t.Errorf("%s is cached", path)
		}
	}
}

func TestAHitGetsThePolicysFieldsAndNoOnesCookie(t *testing.T) {
	s := newCachingSite(t, everywhere(windowOf(9, "visitor")), func(s *setup) {
		s.ResponseHeaders = map[string]string{"Server": "", "X-Frame-Options": "DENY"}
	})
	first := s.do("GET /").is(t, 200, "call 1")
	hit := s.do("GET /").is(t, 200, "call 1").withFields(t, "Server", "", "X-Frame-Options", "DENY")
	if len(hit.Cookies()) != 1 || hit.Cookies()[0].Value == first.Cookies()[0].Value || len(hit.Header.Values("RateLimit")) != 1 {
		t.Errorf("the miss has %v and the hit %v", first.Header, hit.Header)
	}
	s.reload(func(s *setup) { s.ResponseHeaders = nil })
	s.do("GET /\nCookie: seawall_visitor="+hit.Cookies()[0].Value).is(t, 200, "call 1").withFields(t, "Server", "origin", "Set-Cookie", "")
}

func TestRandomQueriesStayWithinTheMissLimit(t *testing.T) {
	s := newCachingSite(t, func(s *setup) {
		s.Limits["misses"] = policy.Limit{Rate: counters.Rate{Count: 10, Per: time.Hour}, Algorithm: counters.FixedWindow, By: []string{"all"}}
		s.Default.Cache = policy.Cache{MissLimit: "misses", BypassCookies: []string{"sid"}}
	})
	s.do("GET /").is(t, 200)
	for i := range 300 {
		client := fromClient(fmt.Sprintf("198.51.%d.1", i%250))
		if got := s.do(fmt.Sprint("GET /?r=", i, client)); i >= 9 {
			got.is(t, 429, `"limit":"misses"`)
		}
		s.do("GET /"+client).is(t, 200, "call 1 ")
	}
	for _, way := range []string{"/\nCookie: sid=1", "/?r\nRange: bytes=0-1", "/?r\nCache-Control: no-store", "/\nAuthorization: x"} {
		s.do("GET "+way).is(t, 429)
	}
	s.do("POST /form\n\nx").is(t, 200, "call 11")
	s.advance(time.Minute)
	s.do("GET /").is(t, 200, "call 12")
}

func TestAThousandMissesMakeOneFetch(t *testing.T) {
	var calls atomic.Int64
	release, body := make(chan struct{}), noise(40<<10)
	s := newSite(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		select {
		case <-release:
		case <-r.Context().Done():
		}
		w.Header().Set("Cache-Control", "max-age=60")
		_, _ = io.WriteString(w, body)
	}), withCache, noClientLimits, seats(8))
	clients := make([]*peer, 1000)
	for i := range clients {
		clients[i] = s.dial()
	}
	for _, client := range clients {
		client.send(get)
	}
	s.untilServing(len(clients))
	close(release)
	for _, client := range clients {
		client.reply().is(t, 200, body)
	}
	if calls.Load() != 1 {
		t.Errorf("%d fetches", calls.Load())
	}
}

func TestOneUsersReplyNeverReachesAnother(t *testing.T) {
	for name, c := range map[string]struct{ request, field string }{
		"cookie":        {get, "Set-Cookie: sid=1"},
		"private":       {get, "Cache-Control: private"},
		"authorization": {getWith("Authorization: Basic YTpi"), "X: y"},
	} {
		t.Run(name, func(t *testing.T) {
			origin := newRawOrigin(t)
			s := newSite(t, origin.address(), withCache)
			first := s.join(1, c.request)
			firstFetch := origin.next("/")
			second := s.join(2, c.request)
			origin.expectNoCall()

			// The head alone frees the waiter, and those who come later do not wait at all.
			firstFetch.send(closingHead(200, freshForAMinute, c.field, "Content-Length: 3"))
			secondFetch := origin.next("/")
			third := s.join(3, c.request)
			origin.next("/").send(closingPage(200, "three", freshForAMinute, c.field))
			third.reply().is(t, 200, "three")
			firstFetch.send("one")
			first.reply().is(t, 200, "one")
			secondFetch.send(closingPage(200, "two", freshForAMinute, strings.Replace(c.field, "=1", "=2", 1)))
			if got := second.reply().is(t, 200, "two"); got.Header.Get("Set-Cookie") == "sid=1" {
				t.Error("the first client's cookie went to the second")
			}
			first.send(c.request)
			origin.next("/")
		})
	}
}

func TestWaitersGetTheirOwnVariant(t *testing.T) {
	origin := newRawOrigin(t)
	s := newSite(t, origin.address(), withCache)
	var clients []*peer
	languages := []string{"fr", "de", "fr", "de"}
	for i, language := range languages {
		clients = append(clients, s.join(i+1, getWith("Accept-Language: "+language)))
	}
	for _, language := range languages[:2] {
		origin.next("/").send(closingPage(200, language, freshForAMinute, "Vary: Accept-Language"))
	}
	for i, client := range clients {
		client.reply().is(t, 200, languages[i])
	}
	origin.expectNoCall()
}

func TestEventsAreNotHeldBackByTheCache(t *testing.T) {
	origin := newRawOrigin(t)
	s := newSite(t, origin.address(), withCache)
	for i, request := range []string{get, get, getWith("Accept: text/event-stream")} {
		client := s.join(i+1, request)
		upstream := origin.next("/")
		upstream.send(closingHead(200, freshForAMinute, "Content-Type: text/event-stream; charset=utf-8", "Transfer-Encoding: chunked"))
		client.head()
		upstream.send("9\r\ndata: 1\n\n\r\n")
		client.expect("9\r\ndata: 1\n\n\r\n")
	}
}

func TestAReplyCutShortIsNotStored(t *testing.T) {
	origin := newRawOrigin(t)
	s := newSite(t, origin.address(), withCache)
	first := s.join(1, get)
	upstream := origin.next("/")
	upstream.send(closingHead(200, freshForAMinute, "Transfer-Encoding: chunked") + "3\r\nabc\r\n")
	first.head()
	second := s.join(2, get)
	upstream.Close()
	if rest, _ := first.rest(); rest != "3\r\nabc\r\n" {
		t.Errorf("the first client got %q", rest)
	}
	origin.next("/").send(closingHead(200, freshForAMinute, "Transfer-Encoding: chunked") + "3\r\nabc\r\n3\r\ndef\r\n0\r\n\r\n")
	second.reply().is(t, 200, "abcdef")
	s.ask("GET / HTTP/1.0\r\nHost: app.example\r\n\r\n").is(t, 200, "abcdef").withFields(t, "Content-Length", "6")
}

func TestAFetchOutlivesItsClient(t *testing.T) {
	body := noise(12 << 20)
	whole := closingPage(200, body, freshForAMinute)
	for name, c := range map[string]struct {
		sentBefore int
		act        func(leader *peer)
	}{
		"closes before the head": {0, func(leader *peer) { leader.Close() }},
		"resets before the head": {0, func(leader *peer) { _ = leader.SetLinger(0); leader.Close() }},
		"leaves halfway":         {len(whole) / 2, func(leader *peer) { leader.head(); leader.Close() }},
		"never reads":            {len(whole) / 2, func(*peer) {}},
	} {
		t.Run(name, func(t *testing.T) {
			origin := newRawOrigin(t)
			s := newSite(t, origin.address(), withCache, func(s *setup) { s.rules.MinRateGrace, s.rules.MinRate = time.Second, 10<<20 })
			leader := narrowClient(s)
			leader.send(get)
			upstream := origin.next("/")
			waiter := s.join(2, get)
			upstream.send(whole[:c.sentBefore])
			c.act(leader)
			for range 8 {
				s.advance(time.Second)
			}
			upstream.send(whole[c.sentBefore:])
			waiter.reply().is(t, 200, body).cacheSays(t, "fwd=uri-miss; collapsed")
			s.ask(get).is(t, 200, body).cacheSays(t, "hit; ttl=52")
			origin.expectNoCall()
		})
	}
}

func TestASlowReaderOfAHitIsStillJudged(t *testing.T) {
	origin, body := newRawOrigin(t), noise(12<<20)
	s := newSite(t, origin.address(), withCache, func(s *setup) { s.rules.MinRateGrace, s.rules.MinRate = time.Second, 10<<20 })
	first := s.join(1, get)
	origin.next("/").send(closingPage(200, body, freshForAMinute))
	first.reply().is(t, 200, body)
	first.Close()
	halfClosed := narrowClient(s)
	halfClosed.send(get)
	must(t, halfClosed.CloseWrite())
	halfClosed.reply().is(t, 200, body)
	s.untilServing(0)
	stalled := narrowClient(s)
	stalled.send(get)
	stalled.head()
	for range 30 {
		s.advance(time.Second)
	}
	s.untilServing(0)
}

func TestAStaleReplyIsRevalidated(t *testing.T) {
	s, origin := cachedAt(t, "max-age=10")
	s.advance(10 * time.Second)
	leader := s.join(1, getWith(`If-None-Match: "0"`))
	upstream := origin.accept()
	if head := upstream.head(); !strings.Contains(head, "If-None-Match: \"1\"\r\n") || strings.Contains(head, `"0"`) {
		t.Errorf("the upstream got %q", head)
	}
	waiter := s.join(2, getWith(`If-None-Match: "1"`))
	upstream.send("HTTP/1.1 304 Not Modified\r\n" + freshForAMinute + "\r\n\r\n")
	leader.reply().is(t, 200, "old").cacheSays(t, "fwd=stale; fwd-status=304")
	waiter.reply().is(t, 304)
	leader.ask(get).cacheSays(t, "hit; ttl=60")
}

func TestStaleWhileRevalidate(t *testing.T) {
	s, origin := cachedAt(t, "max-age=10, stale-while-revalidate=30", seats(1))
	s.advance(15 * time.Second)
	s.ask(getWith("Range: bytes=0-0")).is(t, 206, "o").cacheSays(t, "hit; ttl=-5")
	upstream := origin.accept()
	if head := upstream.head(); !strings.HasPrefix(head, "GET / ") || !strings.Contains(head, `If-None-Match: "1"`) || strings.Contains(head, "Range") {
		t.Errorf("the upstream got %q", head)
	}
	s.ask(get).is(t, 200, "old")
	origin.expectNoCall()
	upstream.send(closingPage(200, "new", "Cache-Control: max-age=10, stale-while-revalidate=30"))
	upstream.expectEnd()
	s.ask(get).is(t, 200, "new").cacheSays(t, "hit; ttl=10")

	// A refresh that brings nothing to store is not read to its end, and the old reply goes.
	s.advance(10 * time.Second)
	s.ask(get).is(t, 200, "new")
	upstream = origin.next("/")
	upstream.send(closingHead(200, "Transfer-Encoding: chunked"))
	upstream.expectEnd()
	client := s.join(1, get)
	origin.next("/").send(closingPage(200, "newest"))
	client.reply().is(t, 200, "newest")
}

func TestStaleIfError(t *testing.T) {
	for name, fail := range map[string]func(*site, *peer){
		"500":     func(_ *site, upstream *peer) { upstream.send(closingPage(500, "oops")) },
		"closed":  func(_ *site, upstream *peer) { upstream.Close() },
		"garbage": func(_ *site, upstream *peer) { upstream.send("nonsense\r\n\r\n") },
		"timeout": func(s *site, _ *peer) { s.advance(5 * time.Second) },
	} {
		t.Run(name, func(t *testing.T) {
			s, origin := cachedAt(t, "max-age=10, stale-if-error=30", func(s *setup) { s.Default.UpstreamTimeout = 5 * time.Second })
			s.advance(10 * time.Second)
			leader := s.join(1, get)
			upstream := origin.next("/")
			waiter := s.join(2, get)
			fail(s, upstream)
			leader.reply().is(t, 200, "old")
			waiter.reply().is(t, 200, "old").cacheSays(t, "fwd=stale; detail=stale-if-error")
			s.advance(30 * time.Second)
			leader.send(get)
			if fail(s, origin.next("/")); leader.reply().StatusCode < 500 {
				t.Error("a reply past its time hides the error")
			}
		})
	}
}

func TestTheCacheAnswersWhileTheSeatsAreTaken(t *testing.T) {
	s, origin := cachedAt(t, "max-age=10, stale-if-error=30", seats(1))
	s.join(1, getPath("/slow"))
	origin.next("/slow")
	s.ask(get).is(t, 200, "old")
	s.advance(10 * time.Second)
	queued := s.join(2, get)
	s.advance(2 * time.Second)
	queued.reply().is(t, 200, "old").cacheSays(t, "fwd=stale; detail=stale-if-error")
}

func TestAHitAllocatesNothing(t *testing.T) {
	s, _ := cachedAt(t, "max-age=60", noClientLimits, func(s *setup) { s.Challenge = policy.ChallengeAuto })
	client := s.dial()
	for _, request := range []string{get, getWith("Accept: text/html", "Cookie: a=b; seawall_pass=1."+strings.Repeat("A", 32))} {
		if n := allocations(t, client, request, "HTTP/1.1 200"); n != 0 {
			t.Errorf("%q allocates %v times", request, n)
		}
	}
}
