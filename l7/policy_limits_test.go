package l7_test

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"seawall/counters"
	"seawall/l7/policy"
	"seawall/netedge"
)

func TestPolicyWaitingAsToldIsEnough(t *testing.T) {
	for _, limit := range []policy.Limit{
		{Rate: perSecond(5), Burst: 1, Algorithm: counters.TokenBucket},
		{Rate: perMinute(1), Algorithm: counters.IntervalBucket},
		{Rate: perSecond(1), Algorithm: counters.FixedWindow},
		{Rate: perMinute(1), Algorithm: counters.SlidingWindow},
	} {
		s := newPolicySite(t, everywhere(limit))
		refusal := s.gets("200 429", "GET /").is(t, 429, `"reason":"rate","limit":"x"`)
		seconds, _ := strconv.Atoi(refusal.Header.Get("Retry-After"))
		if seconds < 1 {
			t.Fatalf("%v: Retry-After is %d", limit.Algorithm, seconds)
		}
		s.advance(time.Duration(seconds) * time.Second)
		s.gets("200", "GET /")
	}
}

func TestPolicyLimitsAreExactUnderConcurrency(t *testing.T) {
	for _, algorithm := range []counters.Algorithm{counters.TokenBucket, counters.IntervalBucket, counters.FixedWindow, counters.SlidingWindow} {
		s := newPolicySite(t, func(s *setup) {
			s.Limits["ten"] = policy.Limit{Rate: perMinute(10), Algorithm: algorithm, By: []string{"tenant"}}
			s.Limits["each"] = windowOf(1, "user")
			s.route("/*", "ten", "each")
		})
		var clients []*peer
		var requests []string
		for i := range 200 {
			clients, requests = append(clients, s.dial()), append(requests, wireText("GET /"+signedInAs(fmt.Sprint(i), "acme")))
		}
		for i, client := range clients {
			client.send(requests[i])
		}
		statuses := map[int]int{}
		for _, client := range clients {
			statuses[client.reply().StatusCode]++
			client.Close()
		}
		if statuses[200] != 10 || statuses[429] != 190 || s.calls.Load() != 10 {
			t.Errorf("%v: statuses %v, %d at the upstream", algorithm, statuses, s.calls.Load())
		}
	}
}

func TestPolicyLeakyBucketDelays(t *testing.T) {
	s := newPolicySite(t, everywhere(policy.Limit{Rate: perSecond(1), Burst: 2, Algorithm: counters.LeakyBucket}))
	s.gets("200", "GET /")
	s.until("the first is done", func(c netedge.Census) bool { return c.Serving == 0 })
	var waiting []*peer
	for i := range 2 {
		waiting = append(waiting, s.dial())
		waiting[i].send(wireText("GET /"))
		s.until("a request waits", func(c netedge.Census) bool { return c.Serving == i+1 })
	}
	s.gets("429", "GET /")
	for i, client := range waiting {
		s.advance(700 * time.Millisecond)
		if calls := s.calls.Load(); calls != int64(1+i) {
			t.Fatalf("%d calls before request %d was due", calls, i)
		}
		s.advance(400 * time.Millisecond)
		client.reply().is(t, 200)
	}
}

func TestPolicyConcurrencyIsFreedHoweverARequestEnds(t *testing.T) {
	origin := newRawOrigin(t)
	s := newSite(t, origin.address(), func(s *setup) {
		s.Limits = map[string]policy.Limit{"x": {Concurrent: 1}}
		s.route("/*", "x")
	})
	for _, end := range []func(client, upstream *peer){
		func(client, upstream *peer) {
			upstream.send("HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
			client.reply().is(t, 204).withFields(t, "RateLimit", `"x";r=0;a=0`, "RateLimit-Policy", `"x";q=1;qu="concurrent-requests"`)
		},
		func(client, upstream *peer) { upstream.Close(); client.reply().is(t, 502) },
		func(client, _ *peer) { must(t, client.SetLinger(0)) },
		func(client, _ *peer) { s.advance(2 * time.Minute); client.reply().is(t, 504) },
		func(client, _ *peer) { must(t, client.SetLinger(0)) },
	} {
		client := s.dial()
		client.send(get)
		upstream := origin.accept()
		upstream.head()
		s.ask(get).is(t, 429, `"reason":"concurrency"`).withFields(t, "Retry-After", "1")
		end(client, upstream)
		client.Close()
		s.untilEmpty()
	}
}

func TestPolicyRateLimitFieldsAndWarning(t *testing.T) {
	s := newPolicySite(t, func(s *setup) {
		own := windowOf(4)
		own.WarnAt = 75
		s.Limits = map[string]policy.Limit{"own": own, "shared": windowOf(100, "all")}
		s.route("/api/*", "shared", "own")
	})
	s.gets("200", "GET /").withFields(t, "RateLimit", "")
	s.gets("200 200", "GET /api").withFields(t, "RateLimit", `"own";r=2;t=60;a=2;w=60, "shared";r=98;t=60;a=98;w=60`,
		"RateLimit-Policy", `"own";q=4;w=60, "shared";q=100;w=60`, "RateLimit-Warning", "")
	s.advance(20 * time.Second)
	s.gets("200 200", "GET /api").withFields(t, "RateLimit-Warning", `"own"`)
	s.gets("429", "GET /api").withFields(t, "RateLimit", `"own";r=0;t=40;a=0;w=40`, "Retry-After", "40")
	s.logged("limits.own.warn_at", 1)
	s.logged("limits.own.rate", 1)
}

func TestPolicyDryRunOfOneLimit(t *testing.T) {
	s := newPolicySite(t, func(s *setup) {
		trial := windowOf(1)
		trial.DryRun = true
		s.Limits = map[string]policy.Limit{"trial": trial, "real": windowOf(3)}
		s.route("/*", "trial", "real")
	})
	s.gets("200 200 200", "GET /").withFields(t, "RateLimit", `"real";r=0;t=60;a=0;w=60`)
	s.gets("429", "GET /").is(t, 429, `"limit":"real"`)
	if spared := s.edge.Census().WouldRefuse["rate"]; spared != 2 {
		t.Errorf("%d would be refused", spared)
	}
}

func TestPolicyDryRunKeepsDeniesAndSignatures(t *testing.T) {
	s := newPolicySite(t, func(s *setup) {
		s.DryRun = true
		s.route("/closed").Deny = true
		s.route("/hook").Signature = &policy.Signature{Scheme: "github", Secret: tokenSecret}
		s.route("/login").FailureStatus = []int{401}
	}, everywhere(windowOf(1)))
	s.gets("403 401 200 200 200", "GET /closed", "POST /hook", "GET /")
	s.gets(strings.Repeat("401 ", 30)+"401", "GET /login?wrong")
	s.logged("client is banned", 1)
	s.reload(func(s *setup) { s.DryRun = false })
	s.gets("200 429", "GET /")
}

func TestPolicyCannedReplySparesTheUpstream(t *testing.T) {
	limit := windowOf(1)
	limit.Reply = &policy.Reply{Status: 200, ContentType: "application/json", Body: []byte(`{"answer":"Try later."}`)}
	s := newPolicySite(t, everywhere(limit))
	s.gets("200 200 200", "POST /\n\nhello").is(t, 200, `{"answer":"Try later."}`).withFields(t, "Content-Type", "application/json")
	if calls := s.calls.Load(); calls != 1 {
		t.Errorf("%d calls", calls)
	}
}

func TestPolicyPreflightsMeetOnlyTheAddressLimit(t *testing.T) {
	const origin = "\nOrigin: https://web.example"
	const preflight = "OPTIONS /api" + origin + "\nAccess-Control-Request-Method: PUT"
	for _, limited := range []func(*setup){
		everywhere(windowOf(1)),
		func(s *setup) { r := s.route("/api"); r.Rate, r.OwnRate = perMinute(1), true },
	} {
		s := newPolicySite(t, func(s *setup) { s.CORSOrigins, s.Default.Rate = []string{"https://Web.example/"}, perMinute(8) }, limited)
		refusal := s.gets("200 200 429", preflight, "PUT /api"+origin).withFields(t, "Access-Control-Allow-Origin", "https://web.example", "Vary", "Origin")
		if exposed := refusal.Header.Get("Access-Control-Expose-Headers"); !strings.Contains(exposed, "Retry-After") {
			t.Errorf("exposes %q", exposed)
		}
		s.gets("429", "PUT /api\nOrigin: https://web.example.net").withFields(t, "Access-Control-Allow-Origin", "", "Vary", "Origin")
		s.gets("429", "OPTIONS /api"+origin)
		s.gets(strings.Repeat("200 ", 8)+"429", preflight+fromClient("198.51.100.1")).is(t, 429, `"limit":"ip"`)
	}
}

func TestPolicyRefusalsSpendNoOtherQuota(t *testing.T) {
	s := newPolicySite(t, func(s *setup) {
		s.Limits = map[string]policy.Limit{"tenant": windowOf(4, "tenant"), "user": windowOf(2, "user")}
		s.route("/*", "tenant", "user")
	})
	s.gets("200 200 429 429 429", "GET /"+signedInAs("a", "acme"))
	s.gets("200 200", "GET /"+signedInAs("b", "acme"))
	s.gets("429 429 429", "GET /"+signedInAs("c", "acme")).is(t, 429, `"limit":"tenant"`)
	s.gets("200 200", "GET /"+signedInAs("c", "other"))
}

func TestPolicyMissingKey(t *testing.T) {
	for want, change := range map[string]func(*policy.Limit){
		"200 200 429 429": func(*policy.Limit) {},
		"200 200 200 429": func(l *policy.Limit) { l.AnonymousRate = perMinute(2) },
		"200 200 200 200": func(l *policy.Limit) { l.IfMissing = policy.Skip },
		"401 401 401 401": func(l *policy.Limit) { l.IfMissing = policy.Refuse },
	} {
		limit := windowOf(1, "api")
		change(&limit)
		s := newPolicySite(t, everywhere(limit), func(s *setup) { s.Keys["api"] = policy.Key{Header: "X-Api-Key"} })
		s.gets(want, "GET /"+fromClient("198.51.100.1"), "GET /")
		s.gets("200 429", "GET /\nX-Api-Key: k")
	}
}

func TestPolicyReloadKeepsCountsAndStreams(t *testing.T) {
	origin := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Upgrade") == "" {
			return
		}
		conn, buffered, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		_, _ = buffered.WriteTo(conn)
	})
	limitTo := func(rate counters.Rate) func(*setup) {
		return func(s *setup) {
			s.Limits = map[string]policy.Limit{"x": {Rate: rate, Algorithm: counters.SlidingWindow}}
		}
	}
	s := newSite(t, origin, limitTo(counters.Rate{Count: 2, Per: time.Hour}), func(s *setup) { s.route("/*", "x") })
	socket := s.dial()
	socket.send(wireText("GET /\nConnection: Upgrade\nUpgrade: websocket"))
	socket.head()
	s.ask(get).is(t, 200)
	s.reload(func(s *setup) {
		s.Routes = nil
		s.route("/new")
		s.route("/*", "x")
	})
	s.ask(get).is(t, 429)

	broken := s.setup.Policy
	broken.Limits = nil
	if err := s.proxy.Apply(&broken); err == nil {
		t.Fatal("a policy without its limit was applied")
	}
	s.ask(get).is(t, 429)

	s.reload(limitTo(perSecond(2)))
	s.advance(time.Second)
	s.ask(get).is(t, 200)
	socket.send("still here")
	socket.expect("still here")
}
