package l7_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"seawall/l7/policy"
)

// cookiesOf returns the Cookie field for what a reply sets.
func cookiesOf(r reply) string {
	var pairs []string
	for _, cookie := range r.Cookies() {
		if cookie.MaxAge > 0 {
			pairs = append(pairs, cookie.Name+"="+cookie.Value)
		}
	}
	return "\nCookie: " + strings.Join(pairs, "; ")
}

func TestTheShieldsCookieCountsVisitsAndStaysWithUs(t *testing.T) {
	s := newPolicySite(t, shielded)
	for _, request := range []string{"GET /", "POST /" + navigation + "\n\nx", "GET /\nSec-Fetch-Dest: iframe" + navigation} {
		s.do(request).withFields(t, "Set-Cookie", "")
	}
	cookie := cookiesOf(s.do("GET /"+navigation).withFields(t, "Cache-Control", `private="Set-Cookie"`))
	s.do("GET /"+navigation+cookie+"; a=1; seawall_shield=junk;b=2").is(t, 200, "Cookie: a=1;b=2\r\n").withFields(t, "Set-Cookie", "")
	s.advance(2 * time.Second)
	if next := cookiesOf(s.do("GET /" + navigation + cookie)); next == cookie || !strings.Contains(next, "seawall_shield=1.") {
		t.Errorf("a separate visit sets %q", next)
	}
	for _, change := range []func(*setup){func(s *setup) { s.NoShieldCookie = true }, func(s *setup) { s.Shield, s.NoShieldCookie = false, false }} {
		s.reload(change)
		if r := s.do("GET /"+navigation+cookie).withFields(t, "Set-Cookie", ""); strings.Contains(r.body, "Cookie") {
			t.Errorf("the upstream got %q", r.body)
		}
	}
}

func TestEveryCacheHitGetsItsOwnCookie(t *testing.T) {
	s := newSite(t, serve(t, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Cache-Control", "max-age=60") }),
		shielded, func(s *setup) { s.CacheSize = 1 << 20 })
	miss, hit := s.ask(wireText("GET /"+navigation)), s.ask(wireText("GET /"+navigation))
	if !strings.Contains(hit.Header.Get("Cache-Status"), "hit") || len(hit.Cookies()) != 1 || cookiesOf(hit) == cookiesOf(miss) {
		t.Errorf("after %v came %v", miss.Header, hit.Header)
	}
}

func TestAWholeCheckSpendsOneRequestAndHoldsOnAnyNetwork(t *testing.T) {
	s := newPolicySite(t, shielded, challengeAlways, func(s *setup) { s.Default.Rate = perMinute(3) })
	page := s.do("GET /"+navigation).is(t, 503).withFields(t, "Retry-After", "5", "Refresh", "")
	page.StatusCode = http.StatusForbidden // as solvePuzzle expects
	pass := passIn(t, s.handIn(solvePuzzle(t, page), ""))
	s.handIn("check", pass)
	s.gets("200 200 200 429", "GET /"+navigation+pass)
	s.gets("200", "GET /"+navigation+pass+fromClient("2001:db8::1"))

	puzzles := 0
	for puzzles < 100 && s.do("GET /"+navigation+fromClient("198.51.100.1")).StatusCode == http.StatusServiceUnavailable {
		puzzles++
	}
	if puzzles != 33 {
		t.Errorf("one address got %d puzzles, want its 30 free ones and its rate of 3", puzzles)
	}
}

func TestAlwaysSparesWhatCannotShowAPage(t *testing.T) {
	for _, shield := range []bool{true, false} {
		s := newPolicySite(t, func(s *setup) { s.Shield, s.Challenge = shield, policy.ChallengeAlways })
		s.gets("200 200 200 200 200", "GET /robots.txt"+navigation, "POST /\nOrigin: https://pay.example"+navigation+"\n\nx",
			"GET /app.webmanifest\nSec-Fetch-Site: same-origin", "GET /a.css\nReferer: http://app.example/", "GET /\nSec-Fetch-Dest: iframe"+navigation)
		s.gets("403 403 403", "GET /", "POST /\n\nx", "GET /a.png\nSec-Fetch-Site: cross-site")
		if s.do("GET /\nSec-Fetch-Site: same-origin"+navigation).Header.Get("Seawall-Challenge") == "" {
			t.Error("a link within the site meets no challenge")
		}
	}
}

func TestARefreshCannotLeadElsewhere(t *testing.T) {
	s := newPolicySite(t, shielded)
	s.crowd(2)
	const request = `GET //other.example/a?"><b>&c=/d` + navigation
	first := s.do(request).is(t, 503).withFields(t, "Refresh", "0; url=./a?%22%3E%3Cb%3E&c=/d")
	s.do(request+cookiesOf(first)).is(t, 503, `content="5; url=./a?%22%3E%3Cb%3E&amp;c=/d">`)
}

func TestRefusalPagesSayWhatToDo(t *testing.T) {
	s := newPolicySite(t, func(s *setup) { s.Default.Rate, s.Default.MaxBody, s.MaxHeader = perMinute(1), 1536, 1024 })
	const form = "POST /\nOrigin: http://app.example" + navigation + "\n\n"
	s.do(form+strings.Repeat("x", 2000)).is(t, 413, "The limit is 1.5 KB", "color-scheme")
	s.do("GET /"+navigation+"\nCookie: "+strings.Repeat("x", 2000)).is(t, 431, "Delete this site's cookies")
	s.gets("200 429", form+"x").is(t, 429, "try again in 60 seconds", "reloading this page sends it again")
}

func TestABrowserIsGivenOnlySoManyRecords(t *testing.T) {
	s := newShieldSite(t)
	s.crowd(1)
	var records []string
	for tab := range 20 {
		page := s.do(fmt.Sprintf("GET /%d%s\nSec-Fetch-Site: cross-site\nCookie: a=1; %s", tab, navigation, strings.Join(records, "; "))).is(t, 503)
		for _, cookie := range page.Cookies() {
			if strings.HasPrefix(cookie.Name, "seawall_from_") {
				records = append(records, cookie.Name+"="+cookie.Value)
			}
		}
		// Without a record the page waits for a click, since a refresh would gain the site's own rights.
		if isRecorded := len(records) > tab; isRecorded != (page.Header.Get("Refresh") != "") {
			t.Errorf("tab %d: recorded %t, with the fields %v", tab, isRecorded, page.Header)
		}
	}
	if len(records) != 16 {
		t.Errorf("%d records were set", len(records))
	}
}

func TestPagesForBansAndUpstreamFaultsArePlain(t *testing.T) {
	s := newPolicySite(t, guardLogin)
	s.guess("")
	s.do("GET /"+navigation).is(t, 403, "Access blocked", "The block ends in", "color-scheme")

	_, client, upstream, _ := scripted(t, wireText("GET /"+navigation))
	upstream.Close()
	client.reply().is(t, 502, "The site is not answering", "try again in a minute", "color-scheme")
	slow, client, _, _ := scripted(t, wireText("GET /"+navigation))
	slow.advance(time.Minute)
	client.reply().is(t, 504, "The site took too long", "try again in a minute", "color-scheme")
}
