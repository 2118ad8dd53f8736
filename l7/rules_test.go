package l7_test

import (
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/maxmind/mmdbwriter/mmdbtype"

	"seawall/l7/geotest"
	"seawall/l7/internal/cohort"
	"seawall/l7/internal/recent"
	"seawall/l7/policy"
	"seawall/netedge"
)

const spider = "\nUser-Agent: Spider/1"

func ruleFor(action policy.Action, match policy.Match) func(*setup) {
	return func(s *setup) {
		s.Rules = append(s.Rules, policy.Rule{Name: action.String(), Action: action, Match: match})
	}
}

var spiders = policy.Match{Agents: []string{"spider/*"}}

func TestARuleDeniesOnEveryRouteButSparesTheAllowList(t *testing.T) {
	s := newPolicySite(t, ruleFor(policy.ActionDeny, spiders), func(s *setup) {
		s.route("/hook").Exempt, s.Allow = true, addrSet("192.0.2.1/32")
		s.Rules[0].Until = time.Now().Add(time.Hour)
	})
	s.gets("200 403 403 200", "GET /", "GET /"+spider, "GET /hook"+spider, "GET /"+spider+fromClient("192.0.2.1"))
	s.do("GET /"+spider+navigation).is(t, 403, "requests that look like yours", "Reference ")
	s.logged("reason=denied rule=deny", 1)
	s.advance(2 * time.Hour)
	s.gets("200", "GET /"+spider)
	if got := s.proxy.Insight().Screen.Matches()["deny"]; got != 3 {
		t.Errorf("%d matches", got)
	}
}

func TestADryRunCountsAndLeavesTheRequestToTheNextRule(t *testing.T) {
	s := newPolicySite(t, ruleFor(policy.ActionDeny, spiders), ruleFor(policy.ActionLimit, spiders), func(s *setup) {
		s.Rules[0].DryRun, s.Rules[1].Rate = true, perMinute(2)
	})
	s.gets("200 200 429", "GET /"+spider+fromClient("192.0.2.1"), "GET /"+spider+fromClient("192.0.2.2"), "GET /"+spider+fromClient("192.0.2.3")).is(t, 429, `"limit":"rule:limit"`)
	s.gets("200", "GET /")
	if census := s.edge.Census(); census.WouldRefuse["denied"] != 3 || s.proxy.Insight().Screen.Matches()["deny"] != 3 {
		t.Errorf("%+v", census)
	}
	s.reload(func(s *setup) { s.DryRun, s.Rules[0].DryRun = true, false })
	s.gets("200 200 200", "GET /"+spider)
}

func TestARuleChallengesWithAndWithoutTheShield(t *testing.T) {
	s := newShieldSite(t, ruleFor(policy.ActionChallenge, policy.Match{Paths: []string{"/blame/*"}}))
	known := s.returningCookie()
	for _, fields := range []string{reader, reader + known} {
		if got := s.do("GET /blame/a" + fields); got.rung() != "work" || !strings.Contains(got.body, "Reference ") {
			t.Errorf("%q got %d", fields, got.StatusCode)
		}
	}
	s.do("GET /blame/a"+spider).is(t, 403, "challenge")
	s.do("GET /other"+reader).is(t, 200)
	s.reload(func(s *setup) { s.Shield = false })
	s.do("GET /blame/a"+reader).is(t, 403, "One moment")
}

func TestTrustMakesAMemberBeforeTheRoutes(t *testing.T) {
	s := newShieldSite(t, ruleFor(policy.ActionTrust, policy.Match{From: addrSet("198.51.100.0/24")}), func(s *setup) {
		route := s.route("/private")
		route.Deny, route.Match.Not = true, []policy.Match{{Ranks: []string{"member"}}}
	})
	s.ranks("GET /private"+fromClient("198.51.100.7"), "member")
	s.do("GET /private").is(t, 403)
}

func TestARuleForStrangersSparesEveryoneWhoHasARank(t *testing.T) {
	s := newShieldSite(t, membersBy(policy.Members{Check: "/account"}), func(s *setup) { s.JWT = &policy.JWT{Secret: tokenSecret} })
	s.reload(ruleFor(policy.ActionDeny, policy.Match{Paths: []string{"/page"}, Ranks: []string{"stranger"}}))
	s.do("GET /page"+reader).is(t, 403)
	s.do("GET /page"+signedInAs("ann", "a")).is(t, 200)
	known := s.returningCookie()
	for _, fields := range []string{reader + known, finder} {
		s.do("GET /page"+fields).is(t, 200)
	}
	// A session that has never been seen is checked before the rule decides.
	for cookie, want := range map[string]int{"user1": 200, "forged": 403} {
		client := s.begin("GET /page" + reader + "\nCookie: sid=" + cookie)
		answered := make(chan reply, 1)
		go func() { answered <- client.reply() }()
		s.until("the reply", func(netedge.Census) bool {
			s.advance(time.Millisecond)
			return len(answered) > 0
		})
		(<-answered).is(t, want)
	}
	if got := s.proxy.Traffic().GoodRefused; got != 0 {
		t.Errorf("%d strangers count as real people", got)
	}
	s.reload(func(s *setup) { s.Rules[0].Match.Ranks = nil })
	s.do("GET /page"+reader+known).is(t, 403)
	s.do("GET /page"+finder).is(t, 403)
	if got := s.proxy.Traffic().GoodRefused; got != 1 {
		t.Errorf("%d real people were refused, want 1", got)
	}
}

func TestWhatIsDemotedGoesLast(t *testing.T) {
	s := newShieldSite(t, ruleFor(policy.ActionDemote, spiders), func(s *setup) { s.Pools = map[string]policy.Pool{"default": {Seats: 1}} })
	s.do("GET /page"+spider).is(t, 200)
	s.join("GET /held")
	waiting := append(s.joinMany(3, "GET /last"+spider), s.joinMany(3, "GET /first"+reader)...)
	s.app.release()
	for _, client := range waiting {
		client.reply().is(t, 200)
	}
	var order string
	for _, r := range s.app.got("/")[2:] {
		order += r.URL.Path
	}
	if want := strings.Repeat("/first", 3) + strings.Repeat("/last", 3); order != want {
		t.Errorf("the order is %s", order)
	}
}

func TestPlacesAndCohortsMatchAndAreKeys(t *testing.T) {
	file := geotest.File(t, map[string]mmdbtype.Map{
		"192.0.2.0/24": geotest.Place(64500, "Cloud", "DE"), "198.51.100.0/24": geotest.Place(64501, "Home", "FR"), "2001:db8::/32": geotest.Place(64501, "Home", "FR"),
	})
	s := newPolicySite(t, ruleFor(policy.ActionDeny, policy.Match{ASNs: []string{"AS64500"}, Countries: []string{"de"}}), func(s *setup) {
		s.Geo, s.StripHeaders = [][]byte{file}, []string{"X-Odd"}
		for _, key := range policy.FallbackKeys() {
			s.Limits[key] = windowOf(1, key)
			s.route("/"+key, key)
		}
	})
	s.gets("403 200", "GET /"+fromClient("192.0.2.1"), "GET /")
	for _, key := range []string{"asn", "country"} {
		s.gets("200 429 200 200", "GET /"+key+fromClient("198.51.100.1"), "GET /"+key+fromClient("2001:db8::1"), "GET /"+key, "GET /"+key+fromClient("203.0.113.8"))
	}
	s.gets("200 429 200", "GET /cohort"+spider, "GET /cohort"+spider+fromClient("198.51.100.1"), "GET /cohort")

	// The cohort that is shown is the one that a rule meets, although the request has lost a field in between.
	s.gets("200", "GET /odd\nX-Odd: 1\nAccept: */*")
	var shown string
	s.proxy.Insight().Recent.Read(time.Minute, s.edge.Now(), func(sample, _ []*recent.Request) {
		shown = cohort.Name(recent.Select(sample, policy.Match{Paths: []string{"/odd"}}, nil)[0].Cohort)
	})
	s.proxy.SetRules([]policy.Rule{{Name: "odd", Action: policy.ActionDeny, Match: policy.Match{Cohorts: []string{shown}}}})
	s.gets("403 200", "GET /odd\nX-Odd: 1\nAccept: */*", "GET /"+fromClient("192.0.2.1"))

	s.reload(func(s *setup) { s.Keys["country"] = policy.Key{Header: "X-Country"} })
	s.gets("200 200 429", "GET /country\nX-Country: a"+fromClient("198.51.100.1"), "GET /country\nX-Country: b"+fromClient("198.51.100.1"))
}

func TestAFlooderIsNoRealPersonWhateverItsHistory(t *testing.T) {
	s := newShieldSite(t)
	known := s.returningCookie() + fromClient("198.51.100.7")
	s.reload(func(s *setup) { s.Default.Rate, s.Default.Burst = perMinute(1), 1 })
	for range 300 {
		s.do("GET /page" + reader + known)
	}
	if got := s.proxy.Traffic().GoodRefused; got < 1 || got > 100 {
		t.Errorf("%d of its refusals count as a person's", got)
	}
}

func TestAnErrorPageHasAPlaceForTheReference(t *testing.T) {
	s := newPolicySite(t, ruleFor(policy.ActionDeny, spiders), func(s *setup) {
		s.Default.ErrorPages = map[int]*policy.Reply{http.StatusForbidden: {Status: http.StatusForbidden, Body: []byte("Quote {reference}.")}}
		s.route("/form").Honeypot = &policy.Honeypot{Field: "site", Reply: policy.Reply{Status: http.StatusOK}}
	})
	got := s.do("GET /" + spider)
	if reference := got.Header.Get("Seawall-Reference"); !regexp.MustCompile(`^\w{4}-\w{4}-\w{4}$`).MatchString(reference) || got.body != "Quote "+reference+"." {
		t.Errorf("got %q and %q", reference, got.body)
	}
	s.do("POST /form\nContent-Type: application/x-www-form-urlencoded\n\nsite=x").is(t, 200).withFields(t, "Seawall-Reference", "")
}

func TestNobodyWaitsForADemotedRequestsFetch(t *testing.T) {
	s := newShieldSite(t, ruleFor(policy.ActionDemote, spiders), func(s *setup) {
		s.Pools, s.CacheSize = map[string]policy.Pool{"default": {Seats: 1}}, 1<<20
	})
	s.join("GET /held")
	waiting := []*peer{s.join("GET /public" + spider), s.join("GET /public" + reader)}
	s.app.release()
	for _, client := range waiting {
		client.reply().is(t, 200)
	}
	if first := s.app.got("/public")[0].UserAgent(); first == "Spider/1" {
		t.Error("the reader waited for the spider")
	}
}

func TestAReplyOutlivesAReloadThatAddsKeys(t *testing.T) {
	rest := make(chan struct{})
	s := newSite(t, serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.(http.Flusher).Flush()
		<-rest
	}), func(s *setup) { s.JWT = &policy.JWT{Secret: tokenSecret} })
	client := s.dial()
	client.send(wireText("GET /" + signedInAs("ann", "a")))
	client.head()
	s.reload(func(s *setup) { s.Keys = map[string]policy.Key{"user": {Claim: "sub"}, "tenant": {Claim: "tenant"}} })
	close(rest)
	client.expect("0\r\n\r\n")
	client.ask(get).is(t, 200)
}
