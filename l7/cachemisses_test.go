package l7_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"seawall/counters"
	"seawall/l7/policy"
)

func keepPage(s *setup) { s.Default.Cache.KeepQuery = []string{"page"} }

func TestAQueryReachesAnUpstreamWhoseRepliesAreNotStored(t *testing.T) {
	var calls atomic.Int64
	s := newSite(t, serve(t, func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		fmt.Fprint(w, r.RequestURI, ".")
	}), withCache, keepPage)
	targets := []string{"/?s=word", "/", "/?s=other&page=2", "/?s=word", "/r.git/info/refs?service=git-upload-pack"}
	for _, target := range targets {
		s.ask(getPath(target)).is(t, 200, target+".")
	}
	if calls.Load() != int64(len(targets)) {
		t.Errorf("%d calls for %d requests", calls.Load(), len(targets))
	}
}

func TestAReplyToParametersThatDoNotCountIsNeverShared(t *testing.T) {
	origin := newRawOrigin(t)
	s := newSite(t, origin.address(), withCache, keepPage)
	first := s.join(1, getPath("/?page=1&r=evil"))
	asAsked := origin.next("/?page=1&r=evil")
	waiter := s.join(2, getPath("/?r=2&page=1"))
	asAsked.send(closingPage(200, "evil", freshForAMinute))
	first.reply().is(t, 200, "evil").cacheSays(t, "fwd=uri-miss")
	origin.next("/?page=1").send(closingPage(200, "clean", freshForAMinute))
	waiter.reply().is(t, 200, "clean")
	s.ask(getPath("/?page=1&r=3")).is(t, 200, "clean")

	s.advance(time.Minute)
	first = s.dial()
	first.send(getPath("/?page=1&r=evil"))
	origin.next("/?page=1").send(closingPage(200, "refreshed", freshForAMinute))
	first.reply().is(t, 200, "refreshed").cacheSays(t, "fwd=stale; stored")
	origin.expectNoCall()
}

func TestAParameterThatForbidsStoringDoesNotKeepThePageOut(t *testing.T) {
	origin := newRawOrigin(t)
	s := newSite(t, origin.address(), withCache, keepPage)
	client := s.join(1, getPath("/?preview"))
	origin.next("/?preview").send(closingPage(200, "draft", "Cache-Control: no-store"))
	client.reply().is(t, 200, "draft")
	client.send(getPath("/?r=1"))
	origin.next("/?r=1").send(closingPage(200, "page", freshForAMinute))
	client.reply().is(t, 200, "page")
	upstream := origin.next("/")
	upstream.send(closingPage(200, "clean", freshForAMinute))
	upstream.expectEnd()
	s.ask(getPath("/?r=2")).is(t, 200, "clean")
}

func TestAFileThatIsAskedForInRangesIsStored(t *testing.T) {
	origin := newRawOrigin(t)
	s := newSite(t, origin.address(), withCache)
	askForPart := func(control, total string) {
		client := s.dial()
		client.send(getWith("Range: bytes=0-1", `If-Range: "1"`))
		origin.next("/").send(closingPage(206, "01", control, "Content-Range: bytes 0-1/"+total))
		client.reply().is(t, 206, "01")
	}
	askForPart("Cache-Control: private", "10")
	askForPart(freshForAMinute, "9999999999")
	askForPart(freshForAMinute, "*")
	origin.expectNoCall()

	askForPart(freshForAMinute, "10")
	upstream := origin.accept()
	if head := upstream.head(); strings.Contains(head, "Range") {
		t.Errorf("the upstream got %q", head)
	}
	upstream.send(closingPage(200, "0123456789", freshForAMinute))
	upstream.expectEnd()
	s.ask(getWith("Range: bytes=7-")).is(t, 206, "789").cacheSays(t, "hit; ttl=60")
}

func TestAStaleReplyStandsInForAnUpstreamThatIsGone(t *testing.T) {
	hangUp := func(upstream *peer) { upstream.Close() }
	for name, c := range map[string]struct {
		control string
		age     time.Duration
		fail    func(*peer)
		status  int
	}{
		"it hangs up":      {"max-age=10", time.Minute, hangUp, 200},
		"for too long":     {"max-age=10", 2 * time.Hour, hangUp, 502},
		"must-revalidate":  {"max-age=10, must-revalidate", time.Minute, hangUp, 502},
		"proxy-revalidate": {"max-age=10, proxy-revalidate", time.Minute, hangUp, 502},
		"s-maxage":         {"s-maxage=10", time.Minute, hangUp, 502},
		"stale-if-error":   {"max-age=10, stale-if-error=0", time.Minute, hangUp, 502},
		"it answers":       {"max-age=10", time.Minute, func(upstream *peer) { upstream.send(closingPage(503, "down")) }, 503},
		"it answers badly": {"max-age=10", time.Minute, func(upstream *peer) { upstream.send("nonsense") }, 502},
	} {
		t.Run(name, func(t *testing.T) {
			s, origin := cachedAt(t, c.control)
			s.advance(c.age)
			leader := s.join(1, get)
			upstream := origin.next("/")
			waiter := s.join(2, get)
			c.fail(upstream)
			leader.reply().is(t, c.status)
			if c.status == 200 {
				waiter.reply().is(t, 200, "old").cacheSays(t, "fwd=stale; detail=disconnected")
				origin.Close()
				s.ask(get).is(t, 200, "old")
			}
		})
	}
}

func TestARefreshSpendsTheMissLimit(t *testing.T) {
	oneMiss := func(s *setup) {
		s.Limits = map[string]policy.Limit{"misses": {Rate: counters.Rate{Count: 2, Per: 24 * time.Hour}, Algorithm: counters.TokenBucket, Burst: 2, By: []string{"all"}}}
		s.Default.Cache.MissLimit = "misses"
	}
	for control, status := range map[string]int{"max-age=10": 429, "max-age=10, stale-if-error=60": 200, "max-age=10, stale-while-revalidate=60": 200} {
		t.Run(control, func(t *testing.T) {
			s, origin := cachedAt(t, control, oneMiss)
			s.advance(10 * time.Second)
			client := s.dial()
			client.send(get)
			upstream := origin.next("/")
			upstream.send(closingPage(200, "new", "Cache-Control: "+control))
			upstream.expectEnd()
			client.reply().is(t, 200)

			s.advance(10 * time.Second)
			client.ask(get).is(t, status)
			s.advance(0)
			origin.expectNoCall()
		})
	}
}
