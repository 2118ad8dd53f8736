package l7_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"seawall/l7/policy"
	"seawall/netedge"
)

const annsPage = "GET /page" + reader + "\nCookie: theme=dark; sid=user-ann"

var (
	byCheck  = membersBy(policy.Members{Check: "/account"})
	byHeader = membersBy(policy.Members{Header: "X-Signed-In"})
)

func TestASessionIsCheckedOnceWithNothingButItsCookie(t *testing.T) {
	accounts, address := newApplication(t)
	s := newShieldSite(t, byCheck, func(s *setup) {
		s.Upstreams["accounts"] = netedge.UpstreamOptions{Servers: []string{address}}
		s.route("/account").Upstream = "accounts"
	})
	s.ranks(annsPage+"\nAuthorization: Basic YTpi"+fromClient("198.51.100.4"), "stranger")
	s.annComesToRank("member")
	for range 20 {
		s.ranks(annsPage, "member")
	}
	checks := accounts.got("/")
	if len(checks) != 2 || len(s.app.got("/account")) != 0 {
		t.Fatalf("the path's upstream got %d requests, want the check and one with an invented cookie", len(checks))
	}
	check, invented := checks[0], checks[1].Header.Get("Cookie")
	got := fmt.Sprint(check.Method, check.Host, check.URL, check.Header["Cookie"], check.Header["Authorization"], check.Header["X-Real-Ip"])
	if want := "GETapp.example/account [sid=user-ann] [] [198.51.100.4]"; got != want || strings.Contains(invented, "user-ann") {
		t.Errorf("the check was %q, want %q; the second had %q", got, want, invented)
	}
	s.ranks(annsPage+"\nHost: other.example", "stranger")
	s.advance(24 * time.Hour)
	s.ranks(annsPage, "stranger")
}

func TestInventedCookiesCauseFewChecks(t *testing.T) {
	const invented = 400
	s := newShieldSite(t, byCheck)
	for i := range invented {
		s.ranks(fmt.Sprint("GET /page\nCookie: sid=", i), "stranger")
	}
	s.annComesToRank("member")
	if checks := len(s.app.got("/account")); checks > invented/10 {
		t.Errorf("%d invented cookies caused %d checks", invented, checks)
	}
}

func TestSigningOutEndsTheRank(t *testing.T) {
	t.Run("with the cookie deleted", func(t *testing.T) {
		s := newShieldSite(t, byCheck)
		s.annComesToRank("member")
		s.do("GET /logout\nCookie: sid=user-ann").is(t, 200)
		s.ranks(annsPage, "stranger")
	})
	t.Run("without a word", func(t *testing.T) {
		s := newShieldSite(t, byCheck)
		s.annComesToRank("member")
		s.do("POST /quiet-logout\nCookie: sid=user-ann\n\nx").is(t, 200)
		s.advance(time.Minute)
		s.annComesToRank("stranger")
	})
}

func TestACheckThatTakesAnybodyWarnsAndConfirmsNobody(t *testing.T) {
	s := newShieldSite(t, membersBy(policy.Members{Check: "/about"}))
	s.do(annsPage)
	s.until("it warns", func(netedge.Census) bool {
		return slices.ContainsFunc(s.proxy.Status().Warnings, func(w string) bool { return strings.Contains(w, "members.check: /about") })
	})
	s.ranks(annsPage, "stranger")
	s.proxy.LookAtLoad()
	s.proxy.LookAtLoad()
	s.logged("members.check: /about", 1)
	if s.reload(byCheck); len(s.proxy.Status().Warnings) != 0 {
		t.Errorf("a sound check leaves the warnings %q", s.proxy.Status().Warnings)
	}
	s.annComesToRank("member")
}

func TestTheUpstreamsHeaderMakesAMemberAndTheClientsDoesNot(t *testing.T) {
	s := newShieldSite(t, byHeader)
	s.do(annsPage + "\nX-Signed-In: ann")
	s.ranks(annsPage, "stranger")
	s.do("GET /?tell\nCookie: sid=user-ann").withFields(t, "X-Signed-In", "")
	s.ranks(annsPage, "member")
	s.ranks("GET /page\nCookie: sid=user-bob", "stranger")
	s.do("GET /public\nCookie: sid=user-ann")
	s.ranks(annsPage, "stranger")
}

func TestTheHeaderReachesNeitherClientNorCache(t *testing.T) {
	for _, shield := range []bool{true, false} {
		s := newShieldSite(t, byHeader, func(s *setup) { s.Shield, s.CacheSize = shield, 1<<20 })
		s.do("GET /?tell\nCookie: sid=user-ann").withFields(t, "X-Signed-In", "")
		s.do("GET /public").withFields(t, "X-Signed-In", "")
		if hit := s.do("GET /public").withFields(t, "X-Signed-In", ""); !strings.Contains(hit.Header.Get("Cache-Status"), "hit") {
			t.Errorf("shield %v: no hit in %v", shield, hit.Header)
		}
	}
}

func TestAMemberIsConfirmedInTheMiddleOfAnOverload(t *testing.T) {
	s := newShieldSite(t, byCheck, seats(1))
	s.overload()
	s.joinMany(2, annsPage)
	s.joinMany(40, "GET /page"+reader)
	s.app.release()
	s.until("the queue is empty", func(c netedge.Census) bool { return c.Serving == 0 })
	s.annComesToRank("member")
	order := s.app.got("/")
	held := slices.Index(order, s.app.got("/held")[0])
	if place := slices.Index(order, s.app.got("/account")[0]) - held; place > 20 {
		t.Errorf("the check came in place %d", place)
	}
}
