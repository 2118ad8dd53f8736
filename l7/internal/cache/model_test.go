package cache

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"seawall/counters"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
)

// The model is a map from path and language to the last reply that no write overtook.
func TestAgainstAPlainModel(t *testing.T) {
	type key struct{ path, language string }
	type stored struct {
		body  string
		until counters.Instant
	}
	type pending struct {
		key
		lookup    *Lookup
		sentAt    counters.Instant
		overtaken bool
	}
	for seed := range uint64(20) {
		random, b := rand.New(rand.NewPCG(seed, 0)), newBench(t)
		model := map[key]stored{}
		var fetches []pending
		for step := range 1000 {
			k := key{fmt.Sprint("/", random.IntN(3)), fmt.Sprint("Accept-Language: ", random.IntN(3))}
			switch choice := random.IntN(10); {
			case choice < 3:
				l := b.begin("GET "+k.path, k.language)
				l.Enter(Entrant{MayLead: true}, b.now)
				l.Depart(b.now)
				fetches = append(fetches, pending{key: k, lookup: l, sentAt: b.now})
			case choice < 7 && len(fetches) > 0:
				i := random.IntN(len(fetches))
				f, body, lifetime := fetches[i], fmt.Sprint(step), random.IntN(20)+1
				fetches = append(fetches[:i], fetches[i+1:]...)
				until := f.sentAt.Add(time.Duration(lifetime) * time.Second)
				if until > b.now && choice > 3 {
					b.receive(f.lookup, 200, body, fmt.Sprint("Cache-Control: max-age=", lifetime), "Vary: Accept-Language")
					if !f.overtaken {
						model[f.key] = stored{body, until}
					}
				}
				f.lookup.End()
			case choice == 7:
				// Paths may share a count of invalidations, so the fetches of others are left to fail.
				for i := range fetches {
					if fetches[i].overtaken = true; fetches[i].path != k.path {
						fetches[i].sentAt = 0
					}
				}
				b.invalidate("DELETE "+k.path, 204)
				for other := range model {
					if other.path == k.path {
						delete(model, other)
					}
				}
			default:
				b.advance(time.Duration(random.IntN(2000)) * time.Millisecond)
			}
			want := model[k]
			if want.until <= b.now {
				want.body = ""
			}
			b.wantHit(want.body, "GET "+k.path, k.language)
		}
		for _, f := range fetches {
			f.lookup.End()
		}
		equal(t, "left over", int64(len(b.cache.flights))+b.cache.filling.Load(), 0)
	}
}

// Whatever the two heads say, an answer is well framed, of the stored body, and has no cookie.
func FuzzExchange(f *testing.F) {
	f.Add("/a?page=1&x", "Range: bytes=1-2\r\nIf-Range: \"a\"", aMinute+"\r\nETag: \"a\"\r\nVary: A, Cookie", "X: y")
	f.Add("http://b?page", "If-None-Match: W/\"a\", \"b\"\r\nForwarded: for=a;host=\"b,c\"", "Expires: Sat, 16 Jan 2027 08:00:00 GMT", "Set-Cookie: a")
	f.Add("/", "If-Modified-Since: "+startDate+"\r\nCookie: a=b", aMinute+", a=\"\\\"\"\r\nAge: 3", "Location: //a/b#c\r\nCache-Control: max-age=3")
	f.Add("/", "A: b", "CDN-Cache-Control: max-age=9;a, b=(c :ZA==:), d=\"e\"", "CDN-Cache-Control: private=?0")
	f.Fuzz(func(t *testing.T, target, requestFields, replyFields, updateFields string) {
		const body = "0123456789"
		b := newBench(t)
		b.rules = NewRules("default", &policy.Cache{KeepQuery: []string{"page"}, BypassCookies: []string{"sid"}})
		var request wire.Request
		var reply, update wire.Response
		_, requestErr := b.parser.Request(&request, lines("GET "+target+" HTTP/1.1", []string{"Host: a", requestFields}))
		_, replyErr := b.parser.Response(&reply, lines("HTTP/1.1 200 OK", []string{"Content-Length: 10", replyFields}))
		_, updateErr := b.parser.Response(&update, lines("HTTP/1.1 304 Not Modified", []string{updateFields}))
		var l Lookup
		if requestErr != nil || replyErr != nil || updateErr != nil || !l.Begin(b.cache, b.rules, &request, Way{Proxied: true}) {
			return
		}
		l.Find()
		l.Depart(b.now)
		if l.Head(&reply, &b.parser, b.now); !l.Filling() {
			return
		}
		l.Body([]byte(body), true, b.now)
		if l.Find() == nil {
			t.Fatal("the request does not find its own reply")
		}
		l.validating = true
		l.Head(&update, &b.parser, b.now)
		if e := l.Find(); e != nil {
			a := l.Answer(nil, e, nil, b.now)
			_, err := b.parser.Response(&reply, headOf(a))
			if err != nil || max(reply.BodySize, 0) != int64(len(a.Body)) || !bytes.Contains([]byte(body), a.Body) ||
				bytes.Contains(bytes.ToLower(headOf(a)), []byte("\nset-cookie:")) {
				t.Fatalf("answer %q %q: %v", headOf(a), a.Body, err)
			}
		}
		if l.Invalidate(b.cache, []*Rules{b.rules}, &request, &update); !l.Begin(b.cache, b.rules, &request, Way{Proxied: true}) || l.Find() != nil {
			t.Fatal("the reply outlived a write to its URL")
		}
	})
}

// No text before a directive that forbids storing can hide it.
func FuzzCacheControl(f *testing.F) {
	for _, seed := range []string{`max-age=1`, `a="b`, `a="\`, `a="b", s-maxage="9";`, `,,=`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, before string) {
		var c control
		if c.read([]byte(before + ", private")); !c.private || c.maxAge.Duration < 0 || c.maxAge.Duration > maxSeconds*time.Second {
			t.Fatalf("%+v", c)
		}
	})
}
