package cache

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"seawall/l7/policy"
)

func TestFreshnessIsOnlyWhatTheUpstreamStates(t *testing.T) {
	const inAMinute = "Expires: Fri, 15 Jan 2027 08:01:00 GMT"
	for fields, seconds := range map[string]time.Duration{
		"X: none":                                        0,
		"Last-Modified: " + startDate:                    0,
		"Cache-Control: public":                          0,
		aMinute:                                          60,
		`cache-control: Public,MAX-AGE="60"`:             60,
		aMinute + ", s-maxage=5":                         5,
		aMinute + ", s-maxage=0":                         0,
		aMinute + "|Cache-Control: max-age=7":            7,
		aMinute + "|Age: 50":                             10,
		aMinute + "|Age: 50, 3":                          10,
		aMinute + "|Age: 60":                             0,
		aMinute + "|Age: -5":                             60,
		aMinute + "|Expires: 0":                          60,
		aMinute + "|Cache-Control: private":              0,
		aMinute + "; private":                            0,
		aMinute + `, private="X-User"`:                   0,
		aMinute + `, a="b, private`:                      0,
		aMinute + `, a="b\", private"`:                   60,
		aMinute + ", no-store":                           0,
		aMinute + ", no-cache":                           0,
		aMinute + "|Set-Cookie: a=b":                     0,
		aMinute + "|Vary: Accept, *":                     0,
		aMinute + "|Vary: X-Real-IP":                     0,
		"Cache-Control: max-age=-1":                      0,
		"Cache-Control: max-age=1x|" + inAMinute:         0,
		inAMinute:                                        60,
		"Expires: Fri Jan 15 08:01:00 2027":              60,
		"Expires: FRI, 15 JAN 2027 08:01:00 GMT":         60,
		"Expires: Fri, 15 Jan 2027 8:01:00 GMT":          0,
		"Expires: Fri, 15  Jan  2027 08:01:00 GMT":       0,
		"Expires: Fri, 15 Jan 2027  8:01:00 GMT":         0,
		"Expires: Fri, 15 Jan 2027 08:01:00.5 GMT":       0,
		"Expires: Fri, 15 Jan 2027 08:01:00 UTC":         0,
		"Expires: Friday, 15-Jan-27 08:01:00 EST":        0,
		"CDN-" + aMinute:                                 60,
		"CDN-" + aMinute + "|Cache-Control: no-store":    60,
		"CDN-" + aMinute + "|Set-Cookie: a=b":            0,
		"CDN-" + aMinute + "|CDN-Cache-Control: private": 0,
		"CDN-" + aMinute + "; private":                   0,
		"CDN-" + aMinute + ", private=?0, other=(a b)":   60,
		"CDN-" + aMinute + ", max-age=5;x=y|Age: 2":      3,
		"CDN-Cache-Control: no-store|" + aMinute:         0,
		"CDN-Cache-Control: public|" + inAMinute:         0,
		`CDN-Cache-Control: max-age="9"`:                 0,
		"CDN-Cache-Control: max-age=9, &&|" + aMinute:    60,
		"CDN-Cache-Control: max-age =9|" + aMinute:       60,
		"CDN-Cache-Control:|" + aMinute:                  60,
		"Expires: 0":                                     0,
		"Expires: Friday, 15-Jan-27 08:01:00 GMT":        60,
		"Date: Fri, 15 Jan 2027 07:00:00 GMT|Expires: Fri, 15 Jan 2027 07:00:30 GMT": 30,
		"Cache-Control: max-age=99999999999999999999999":                             maxSeconds,
		aMinute + "|Content-Type: text/event-stream; charset=utf-8":                  0,
	} {
		t.Run(fields, func(t *testing.T) {
			b := newBench(t)
			b.fetch(b.begin("GET /"), 200, "page", strings.Split(fields, "|")...)
			equal(t, "stored", b.begin("GET /").found != nil, seconds > 0)
			if seconds > 0 {
				b.advance(seconds*time.Second - 1)
				b.wantHit("page", "GET /")
				b.advance(1)
			}
			b.wantHit("", "GET /")
		})
	}
}

func TestOnlyWholeRepliesThatAreAboutTheURLAreStored(t *testing.T) {
	for status, stored := range map[int]bool{
		200: true, 299: true, 301: true, 400: true, 404: true, 499: true, 500: true, 503: true,
		206: false, 304: false, 401: false, 412: false, 416: false, 426: false, 429: false, 431: false, 511: false, 600: false,
	} {
		b := newBench(t)
		b.fetch(b.begin("GET /"), status, "page", aMinute)
		equal(t, fmt.Sprint(status), b.hit("GET /") != "", stored)
	}
	b := newBench(t)
	b.fetch(b.begin("HEAD /"), 200, "page", aMinute)
	b.fetch(b.begin("GET /", "Cache-Control: no-store"), 200, "page", aMinute)
	l := b.begin("GET /")
	l.Head(b.response(200, aMinute), &b.parser, b.now)
	equal(t, "filling a body that ends with its connection", l.Filling(), false)
	l.Head(b.response(200, aMinute, "Transfer-Encoding: chunked"), &b.parser, b.now)
	l.Body([]byte("half"), false, b.now)
	l.End()
	b.wantHit("", "GET /")
	equal(t, "bytes filling", b.cache.filling.Load(), 0)
}

func TestMustUnderstandKeepsAnUnknownStatusOut(t *testing.T) {
	for status, want := range map[int]string{200: "page", 299: ""} {
		b := newBench(t)
		b.fetch(b.begin("GET /"), status, "page", aMinute+", must-understand")
		b.wantHit(want, "GET /")
	}
}

func TestAnErrorIsStoredBrieflyAndDisplacesNoPage(t *testing.T) {
	const forever = "Cache-Control: max-age=99999, stale-while-revalidate=99999"
	b := newBench(t)
	b.fetch(b.begin("GET /"), 400, "error", forever)
	b.advance(maxErrorLifetime - 1)
	b.wantHit("error", "GET /")
	b.advance(1)
	equal(t, "usable", b.begin("GET /").found.UsableWhileRevalidating(b.now), false)

	b.fetch(b.begin("GET /"), 200, "page", aMinute)
	b.advance(time.Minute)
	for _, status := range []int{400, 500} {
		b.fetch(b.begin("GET /"), status, "error", forever)
		equal(t, "stored", string(b.begin("GET /").found.body), "page")
	}
}

func TestTheUpstreamsTimeCountsAsAge(t *testing.T) {
	b := newBench(t)
	l := b.begin("GET /")
	l.Depart(b.now)
	b.advance(3 * time.Second)
	b.receive(l, 200, "page", aMinute, "Age: 10", "Connection: X-Hop", "X-Hop: 1")
	b.advance(5 * time.Second)
	l = b.begin("GET /")
	response, _ := b.answer(l, l.found)
	equal(t, "head", fmt.Sprint(response.Header), "map[Age:[18] Cache-Control:[max-age=60] Content-Length:[4] Date:[Fri, 15 Jan 2027 08:00:03 GMT]]")
	equal(t, "ttl", l.found.TTL(b.now), 42)
}

func TestAuthorizedRequestsShareOnlyWhatIsMarkedShared(t *testing.T) {
	for control, shared := range map[string]bool{"": false, ", public": true, ", s-maxage=60": true, ", must-revalidate": true, ", proxy-revalidate": false} {
		b := newBench(t)
		b.fetch(b.begin("GET /"), 200, "anonymous", aMinute)
		b.wantHit("", "GET /", "Authorization: Bearer a")
		b.fetch(b.begin("GET /", "Authorization: Bearer a"), 200, "a's", aMinute+control)
		equal(t, control, b.hit("GET /", "Authorization: Bearer b") != "", shared)
		b.wantHit("anonymous", "GET /")
		b.way.Verified = true
		equal(t, control, b.hit("GET /") != "", shared)
	}
}

func TestWhatPicksTheReplyIsInTheKey(t *testing.T) {
	b := newBench(t)
	b.fetch(b.begin("GET /a?x=1"), 200, "page", aMinute)
	b.wantHit("page", "GET http://app.example/a?x=1", "Host: other.example")
	b.wantHit("page", "GET /a?x=1", "Cache-Control: no-cache, max-age=0, no-store", "Pragma: no-cache", "X-Forwarded-Host: dropped")
	b.wantHit("", "GET /a?x=2")
	b.wantHit("", "GET /A?x=1")
	for _, field := range []string{"Host: b.example", "Host: APP.example", "Host: app.example:81", "X-HTTP-Method-Override: HEAD", "X_Original_URL: /b"} {
		b.wantHit("", "GET /a?x=1", field)
	}
	b.way = Way{Secure: true}
	b.wantHit("", "GET /a?x=1")
	b.way = Way{Proxied: true}
	b.wantHit("page", "GET /a?x=1", "X-Forwarded-For: 192.0.2.1", "X-Real-IP: 192.0.2.1")
	for _, field := range []string{"X-Forwarded-Host: b", "X-Forwarded-Proto: https", "X-Forwarded-Port: 1", "Forwarded: host=b"} {
		b.wantHit("", "GET /a?x=1", field)
	}
	b.fetch(b.begin("GET /", "Forwarded: for=192.0.2.1;proto=https"), 200, "secure", aMinute)
	b.wantHit("secure", "GET /", "Forwarded: For=192.0.2.2;proto=https")
	b.wantHit("", "GET /", "Forwarded: for=192.0.2.1;proto=http")
	b.rules = NewRules("other", &policy.Cache{})
	b.wantHit("", "GET /a?x=1")
}

func TestVary(t *testing.T) {
	b := newBench(t)
	const vary = "Vary: accept-LANGUAGE, X-Tenant"
	b.fetch(b.begin("GET /", "Accept-Language: fr"), 200, "fr", aMinute, vary)
	b.fetch(b.begin("GET /", "Accept-Language: de", "Connection: Accept-Language"), 200, "none", aMinute, vary)
	b.fetch(b.begin("GET /", "Accept_Language: de"), 200, "twin", aMinute, vary)
	b.fetch(b.begin("GET /", "Accept-Language: it"), 200, "unvaried", aMinute)
	b.wantHit("fr", "GET /", "accept-language:  fr")
	b.wantHit("none", "GET /")
	b.wantHit("unvaried", "GET /", "Accept-Language: it")
	b.wantHit("", "GET /", "Accept-Language: de")
	b.wantHit("", "GET /", "Accept-Language:")
	b.wantHit("", "GET /", "X-Tenant: fr")
	b.way.Added = []byte("X-Tenant: acme\r\n")
	b.wantHit("", "GET /")

	// An upstream that has stopped varying is believed once the varied replies are stale.
	b.advance(time.Minute)
	b.fetch(b.begin("GET /"), 200, "for all", aMinute)
	b.wantHit("for all", "GET /", "Accept-Language: es")
}

func TestKeepQueryAndBypass(t *testing.T) {
	b := newBench(t)
	b.rules = NewRules("default", &policy.Cache{KeepQuery: []string{"page", "f[*]"}, BypassCookies: []string{"s*"}})
	for target, want := range map[string]string{
		"/a": "/a", "/a?": "/a", "/a?r=1": "/a", "/a?r=1&page=2&&page&x": "/a?page=2&page", "/a?p%61ge=%20&Page=1": "/a?p%61ge=%20",
		"/a?f%5Bsize%5D=9": "/a?f%5Bsize%5D=9", "http://app.example?page=1&r": "/?page=1",
	} {
		equal(t, target, string(b.begin("GET "+target).target()), want)
	}
	for field, cached := range map[string]bool{
		"Cookie: a=sid; seawall_pass=1": true, "Cookie: a=1;sid=2": false, "Cookie: sid": false, "Content-Length: 1": false,
		`If-Match: "a"`: false, "If-Unmodified-Since: " + startDate: false, "Accept: text/event-stream": false,
	} {
		equal(t, field, new(Lookup).Begin(b.cache, b.rules, b.request("GET /", field), Way{}), cached)
	}
	b.rules = NewRules("default", &policy.Cache{KeepQuery: []string{}})
	equal(t, "target", string(b.begin("GET /a?page=1").target()), "/a")
}

func TestConditionsAndRanges(t *testing.T) {
	const modified = "Thu, 14 Jan 2027 08:00:00 GMT"
	b := newBench(t)
	b.fetch(b.begin("GET /"), 200, "0123456789", aMinute, `ETag: "a,b"`, "Last-Modified: "+modified, "Content-Type: text/plain")
	for fields, want := range map[string]string{
		`If-None-Match: "x", W/"a,b"`:                       "304  ",
		"If-None-Match: *":                                  "304  ",
		`If-None-Match: "a"|If-Modified-Since: ` + modified: "200  0123456789",
		"If-Modified-Since: " + modified:                    "304  ",
		"If-Modified-Since: " + startDate:                   "304  ",
		"If-Modified-Since: Wed, 13 Jan 2027 08:00:00 GMT":  "200  0123456789",
		"If-Modified-Since: soon":                           "200  0123456789",
		"Range: bytes=2-4":                                  "206 bytes 2-4/10 234",
		"Range: bytes=8-":                                   "206 bytes 8-9/10 89",
		"Range: bytes=8-99999999999999999999999":            "206 bytes 8-9/10 89",
		"Range: bytes=-3":                                   "206 bytes 7-9/10 789",
		"Range: bytes=-30":                                  "206 bytes 0-9/10 0123456789",
		"Range: bytes=10-":                                  "416 bytes */10 ",
		"Range: bytes=-0":                                   "416 bytes */10 ",
		"Range: bytes=4-2":                                  "200  0123456789",
		"Range: bytes=0-1,3-4":                              "200  0123456789",
		"Range: lines=0-1":                                  "200  0123456789",
		`Range: bytes=0-0|If-Range: "a,b"`:                  "206 bytes 0-0/10 0",
		`Range: bytes=0-0|If-Range: W/"a,b"`:                "200  0123456789",
		"Range: bytes=0-0|If-Range: " + modified:            "206 bytes 0-0/10 0",
		"Range: bytes=0-0|If-Range: " + startDate:           "200  0123456789",
		`Range: bytes=0-0|If-None-Match: "a,b"`:             "304  ",
	} {
		l := b.begin("GET /", strings.Split(fields, "|")...)
		response, body := b.answer(l, l.found)
		equal(t, fields, fmt.Sprint(response.StatusCode, " ", response.Header.Get("Content-Range"), " ", body), want)
		equal(t, fields+" ETag", response.Header.Get("ETag"), `"a,b"`)
		equal(t, fields+" Content-Type", response.Header.Get("Content-Type") != "", body != "")
	}
	l := b.begin("HEAD /", "Range: bytes=0-0")
	response, body := b.answer(l, l.found)
	equal(t, "HEAD", fmt.Sprint(response.StatusCode, response.ContentLength, body), "200 10")

	b.fetch(b.begin("GET /gone"), 404, "no", aMinute, `ETag: "a"`)
	l = b.begin("GET /gone", `If-None-Match: "a"`)
	response, _ = b.answer(l, l.found)
	equal(t, "status", response.StatusCode, 404)
}

func TestA304FreshensTheStoredReply(t *testing.T) {
	revalidate := func(fields ...string) (*bench, string) {
		b := newBench(t)
		b.fetch(b.begin("GET /"), 200, "page", aMinute, `ETag: W/"1"`, "Last-Modified: "+startDate, "Content-Type: text/plain", "X: old", "X: older")
		b.advance(time.Hour)
		l := b.begin("GET /", `If-None-Match: "0"`)
		b.enter(Leader, l, false)
		equal(t, "validators", string(l.Revalidate(nil)), "If-None-Match: W/\"1\"\r\nIf-Modified-Since: "+startDate+"\r\n")
		l.Depart(b.now)
		response, body := b.answer(l, b.receive(l, 304, "", fields...))
		h := response.Header
		return b, fmt.Sprint(body, h["X"], h["Content-Type"], h["Age"], h["Set-Cookie"])
	}
	b, got := revalidate(`ETag: "1"`, "x: new", "Content-Type: text/html", "Cache-Control: max-age=9", "Age: 2")
	equal(t, "answer", got, "page[new] [text/plain] [2] []")
	b.advance(6 * time.Second)
	b.wantHit("page", "GET /")
	b.advance(time.Second)
	b.wantHit("", "GET /")

	b, got = revalidate("Set-Cookie: sid=1")
	equal(t, "answer", got, "page[old older] [text/plain] [0] [sid=1]")
	equal(t, "kept", b.begin("GET /").found, nil)

	b, _ = revalidate(`ETag: "2"`)
	equal(t, "kept", b.begin("GET /").found, nil)
}

func TestStaleRepliesServeOnlyAsAllowed(t *testing.T) {
	for control, allowed := range map[string]bool{"max-age=10": true, "s-maxage=10": true, "max-age=10, must-revalidate": false, "max-age=10, proxy-revalidate": false} {
		b := newBench(t)
		b.fetch(b.begin("GET /"), 200, "page", "Cache-Control: stale-while-revalidate=5, stale-if-error=20, "+control)
		l := b.begin("GET /")
		b.advance(14 * time.Second)
		equal(t, control, l.found.UsableWhileRevalidating(b.now), allowed)
		b.advance(time.Second)
		equal(t, control, l.found.UsableWhileRevalidating(b.now), false)
		for status, hidden := range map[int]bool{500: true, 501: false, 502: true, 503: true, 504: true, 403: false} {
			equal(t, fmt.Sprint(control, status), b.receive(b.begin("GET /"), status, "") != nil, allowed && hidden)
		}
		b.advance(15 * time.Second)
		equal(t, control, l.Stale(b.now), nil)
	}
}

func TestUnsafeRequestsInvalidate(t *testing.T) {
	for _, c := range []struct {
		line, field string
		status      int
		dropped     bool
	}{
		{"POST /a?page=1", "X: y", 200, true},
		{"POST /a?page=1&r=2", "X: y", 303, true},
		{"POST /a?page=1", "X: y", 403, false},
		{"POST /a?page=2", "X: y", 200, false},
		{"PUT /b", "Location: /a?page=1#top", 201, true},
		{"PUT /b", "Content-Location: https://APP.example/a?page=1", 200, true},
		{"PUT /b", "Location: //other.example/a?page=1", 201, false},
	} {
		b := newBench(t)
		b.rules = NewRules("default", &policy.Cache{KeepQuery: []string{"page"}})
		b.fetch(b.begin("GET /a?page=1", "A: 1"), 200, "one", aMinute, "Vary: A")
		overtaken := b.begin("GET /a?page=1", "A: 2")
		overtaken.Depart(b.now)
		b.invalidate(c.line, c.status, c.field)
		b.receive(overtaken, 200, "two", aMinute, "Vary: A")
		b.fetch(b.begin("GET /a?page=1", "A: 3"), 200, "three", aMinute, "Vary: A")
		equal(t, fmt.Sprint(c), b.hit("GET /a?page=1", "A: 1") == "", c.dropped)
		equal(t, fmt.Sprint(c), b.hit("GET /a?page=1", "A: 2") == "", c.dropped)
		b.wantHit("three", "GET /a?page=1", "A: 3")
	}
}

func TestMemoryIsBounded(t *testing.T) {
	b := newBench(t)
	body := strings.Repeat("x", 10<<10)
	b.fetch(b.begin("GET /popular"), 200, body, aMinute)
	for i := range 2000 {
		b.fetch(b.begin(fmt.Sprint("GET /?", i)), 200, body, aMinute)
		if i%10 == 0 {
			b.wantHit(body, "GET /popular")
		}
	}
	held := func() (size int) {
		b.cache.items.CleanUp()
		for item := range b.cache.items.Values() {
			size += int(item.weight())
		}
		return size
	}
	if size := held(); size > 1<<20 || size < 1<<19 {
		t.Fatalf("a full cache of 1 MiB holds %d bytes", size)
	}

	b.fetch(b.begin("GET /large"), 200, strings.Repeat("x", 128<<10+1), aMinute)
	b.wantHit("", "GET /large")
	l := b.begin("GET /endless")
	l.Head(b.response(200, aMinute, "Transfer-Encoding: chunked"), &b.parser, b.now)
	pieces := 0
	for ; l.Filling(); pieces++ {
		l.Body([]byte(body), false, b.now)
	}
	equal(t, "pieces taken", pieces, 13)

	var filling []*Lookup
	for i := range 10 {
		l := b.begin(fmt.Sprint("GET /slow", i))
		if l.Head(b.response(200, aMinute, "Content-Length: 100000"), &b.parser, b.now); l.Filling() {
			filling = append(filling, l)
		}
	}
	equal(t, "fills", len(filling), 2)
	filling[0].End()
	filling[1].Fail(Failed)
	equal(t, "bytes filling", b.cache.filling.Load(), 0)

	b.cache.Resize(100 << 10)
	equal(t, "within the new size", held() <= 100<<10, true)
	first, second := &Entry{body: make([]byte, 60<<10)}, &Entry{body: make([]byte, 60<<10)}
	equal(t, "borrowed", fmt.Sprint(b.cache.Borrow(first), b.cache.Borrow(first), b.cache.Borrow(second)), "true true false")
	b.cache.Return(first)
	equal(t, "borrowed", b.cache.Borrow(second), false)
	b.cache.Return(first)
	equal(t, "borrowed", b.cache.Borrow(second), true)
}

func TestHitsAndPassesAllocateNothing(t *testing.T) {
	b := newBench(t)
	b.rules = NewRules("default", &policy.Cache{KeepQuery: []string{"page"}, BypassCookies: []string{"sid*"}})
	b.fetch(b.begin("GET /?page=1", "Accept-Encoding: gzip"), 200, "page", aMinute, "Vary: Accept-Encoding")
	hit := b.request("GET /?page=1&r=2", "Accept-Encoding: gzip", "Cookie: a=b", "If-Modified-Since: Wed, 13 Jan 2027 08:00:00 GMT")
	pass, private := b.request("GET /me"), b.response(200, "Cache-Control: private", "Content-Length: 0")
	var l Lookup
	head := make([]byte, 0, 1024)
	allocations := testing.AllocsPerRun(1000, func() {
		l.Begin(b.cache, b.rules, hit, Way{})
		l.Answer(head, l.Find(), nil, b.now)
		l.End()
		l.Begin(b.cache, b.rules, pass, Way{})
		l.Find()
		l.Enter(Entrant{MayLead: true}, b.now)
		l.Depart(b.now)
		l.Head(private, &b.parser, b.now)
		l.End()
	})
	equal(t, "allocations", allocations, 0)
}
