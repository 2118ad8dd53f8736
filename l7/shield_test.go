package l7_test

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"seawall/l7"
	"seawall/netedge"
)

func sharedSecret(s *setup) { s.Secret = tokenSecret }

func TestKnownVisitorsGoBeforeACrowdUnchallenged(t *testing.T) {
	for _, c := range []struct {
		name, rank string
		// prepare returns the visitor's fields.
		prepare func(*shieldSite) string
	}{
		{"a member", "member", func(s *shieldSite) string {
			s.annComesToRank("member")
			return reader + "\nCookie: sid=user-ann"
		}},
		{"a cookie on another network", "returning", func(s *shieldSite) string { return reader + s.returningCookie() }},
		{"a cookie from another node", "returning", func(s *shieldSite) string {
			other := newShieldSite(s.t, sharedSecret)
			cookie := other.returningCookie()
			s.advance(time.Duration(other.now.Load() - s.now.Load()))
			return reader + cookie
		}},
		{"an address without cookies", "returning", func(s *shieldSite) string {
			for range 10 {
				s.do("GET /" + reader + fromClient("198.51.100.4"))
				s.advance(time.Minute)
			}
			return reader + fromClient("198.51.100.4")
		}},
		{"a crawler", "crawler", func(*shieldSite) string { return finder }},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newShieldSite(t, seats(1), byCheck, sharedSecret)
			fields := c.prepare(s)
			crowd := s.overload()
			visitor := s.join("GET /page?visitor" + fields)
			s.advance(time.Second)
			for _, bot := range crowd {
				bot.reply().is(t, 503)
			}
			later := s.joinMany(40, "GET /page"+reader)
			before := len(s.app.got("/page"))
			s.app.release()
			visitor.reply().is(t, 200)
			place := slices.IndexFunc(s.app.got("/page")[before:], func(r *http.Request) bool { return r.URL.RawQuery == "visitor" })
			if place > len(later)/8 {
				t.Errorf("%d of the crowd went first", place)
			}
			counts := s.proxy.Traffic().Ranks
			if own := counted(counts, c.rank); own.Waited == 0 || own.Challenged+own.Refused != 0 || counted(counts, "stranger").Challenged == 0 {
				t.Errorf("the counts are %+v", counts)
			}
		})
	}
}

func TestClaimsWithoutProofEarnNoRank(t *testing.T) {
	s := newShieldSite(t, sharedSecret)
	foreign := newShieldSite(t).returningCookie()
	oneVisit := cookiesOf(s.do("GET /" + reader))
	s.advance(3 * time.Hour)
	for _, fields := range []string{foreign, oneVisit, "\nUser-Agent: Finder/1.0", fromClient("192.0.2.9")} {
		s.ranks("GET /"+navigation+fields, "stranger")
	}
}

func TestACrowdMeetsTheCookieRungAndThenTheWorkRung(t *testing.T) {
	s := newShieldSite(t, seats(1))
	s.overload()
	climb := func(cookie, want string) reply {
		t.Helper()
		client := s.join("GET /page" + reader + cookie)
		s.advance(time.Second)
		page := client.reply().is(t, 503)
		if page.rung() != want {
			t.Fatalf("met the rung %q, want %q: %v", page.rung(), want, page.Header)
		}
		return page
	}
	cookie := cookiesOf(climb("", "cookie"))
	page := climb(cookie, "work")
	page.StatusCode = http.StatusForbidden // as solvePuzzle expects
	pass := passIn(t, s.handIn(solvePuzzle(t, page), cookie))

	solver := s.join("GET /page" + reader + cookie + pass)
	s.advance(time.Second)
	s.app.release()
	solver.reply().is(t, 200)
}

func TestWhatCannotClimbMeetsNoRung(t *testing.T) {
	s := newShieldSite(t, seats(1))
	s.overload()
	form := s.join("POST /page\nOrigin: http://app.example" + reader + "\n\ntext=typed")
	others := map[string]*peer{}
	for _, short := range []string{"GET /robots.txt" + reader, "GET /page\nUser-Agent: git/2", "GET /page\nSec-Fetch-Dest: iframe" + reader} {
		others[short] = s.join(short)
	}
	s.advance(time.Second)
	s.app.release()
	form.reply().is(t, 200)
	for short, client := range others {
		if rung := client.reply().rung(); rung != "" {
			t.Errorf("%q met the %s rung", short, rung)
		}
	}
}

func TestAnOverloadIsToldOnceAtEachEnd(t *testing.T) {
	s := newShieldSite(t, seats(1))
	s.overload()
	s.join("GET /page\nUser-Agent: bystander")
	for range 3 {
		s.proxy.LookAtLoad()
	}
	s.logged("overload ended", 0)
	s.app.release()
	s.until("the queue is empty", func(c netedge.Census) bool { return c.Serving == 0 })
	for range 3 {
		s.advance(time.Minute)
		s.proxy.LookAtLoad()
	}
	s.logged("overload began", 1)
	s.logged("overload ended", 1)
	if !regexp.MustCompile(`"overload began" upstream=default cohort=[0-9a-f]{8} agent=reader\n`).MatchString(s.events.String()) {
		t.Error("the event does not name the crowd")
	}
}

func TestADryRunHoldsNothingBackAndSaysWhatItWouldDo(t *testing.T) {
	s := newShieldSite(t, func(s *setup) { s.DryRun = true })
	s.warmUpWith(reader)
	s.warmUpWith("\nUser-Agent: tool")
	var crowd []*peer
	for range 20 {
		crowd = slices.Concat(crowd, s.joinMany(10, "GET /held"+reader), s.joinMany(10, "GET /held\nUser-Agent: tool"))
		s.advance(2 * pageTime)
	}
	s.until("all are at the upstream", func(netedge.Census) bool { return len(s.app.got("/held")) == len(crowd) })
	s.proxy.LookAtLoad()
	s.app.release()
	for _, client := range crowd {
		client.reply().is(t, 200)
	}
	traffic, census := s.proxy.Traffic(), s.edge.Census()
	done, dry := counted(traffic.Ranks, "stranger"), counted(traffic.DryRanks, "stranger")
	if done != (l7.Outcomes{Served: dry.Served + dry.Challenged + dry.Refused}) || dry.Waited == 0 || dry.Challenged == 0 || dry.Refused == 0 {
		t.Errorf("it did %+v, and would have done %+v", done, dry)
	}
	if census.WouldRefuse["challenge"] != dry.Challenged || census.WouldRefuse["overload"] != dry.Refused || census.Refused["overload"] != 0 {
		t.Errorf("the census is %+v beside %+v", census, dry)
	}
	if !regexp.MustCompile(`"overload began".* cohort=.* dry_run=true`).MatchString(s.events.String()) {
		t.Error("no event tells of the overload")
	}
}

func TestSwitchingTheShieldLosesNoRequest(t *testing.T) {
	s := newShieldSite(t, byCheck, func(s *setup) { s.Shield = false })
	s.do(annsPage).withFields(t, "Set-Cookie", "", "Cache-Control", "")
	clients := s.joinMany(3, "GET /held")
	if s.ranks(annsPage, "none"); len(s.app.got("/account")) != 0 {
		t.Error("a session was checked with the shield off")
	}

	s.reload(shielded)
	s.annComesToRank("member")
	for s.load().Queued == 0 && len(clients) < 2000 {
		clients = append(clients, s.join("GET /held"))
	}
	s.reload(func(s *setup) { s.Shield = false })
	s.do(annsPage).is(t, 200).withFields(t, "Set-Cookie", "")
	s.app.release()
	for _, client := range clients {
		client.reply().is(t, 200)
	}

	s.reload(shielded)
	if s.ranks(annsPage, "member"); s.load().Taken+s.load().Queued != 0 {
		t.Errorf("the gate still holds %+v", s.load())
	}
}

func TestSeatsAloneSetNoCookie(t *testing.T) {
	s := newShieldSite(t, seats(1), func(s *setup) { s.Shield = false })
	s.do("GET /"+reader).withFields(t, "Set-Cookie", "")
	crowd := s.overload()
	s.proxy.LookAtLoad()
	s.advance(s.setup.QueueTimeout)
	for _, client := range crowd {
		client.reply().is(t, 503).withFields(t, "Set-Cookie", "", "Refresh", "")
	}
	s.logged(`"overload began" upstream=default try="seawall shield on"`, 1)
}

func TestASinkingUpstreamIsToldOfTheShield(t *testing.T) {
	s := newShieldSite(t, func(s *setup) { s.Shield, s.Default.UpstreamTimeout = false, time.Second })
	for range 30 {
		clients := s.joinMany(5, "GET /held")
		s.advance(time.Second)
		for _, client := range clients {
			client.reply().is(t, 504)
		}
		s.proxy.LookAtLoad()
	}
	s.logged("seawall shield on", 1)
	if warnings := strings.Join(s.proxy.Status().Warnings, "\n"); !strings.Contains(warnings, "seawall shield on") {
		t.Errorf("the warnings are %q", warnings)
	}
	if s.reload(shielded); len(s.proxy.Status().Warnings) != 0 {
		t.Errorf("under the shield the warnings are %q", s.proxy.Status().Warnings)
	}
}
