package l7_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"seawall/counters"
	"seawall/l7"
	"seawall/l7/policy"
	"seawall/netedge"
)

func replayOf(t *testing.T, p *policy.Policy, rules netedge.Rules) *l7.Replay {
	replay, err := l7.NewReplay(p, rules, 20000)
	must(t, err)
	t.Cleanup(func() { must(t, replay.Close()) })
	return replay
}

func routeAt(base policy.Route, path string, change func(*policy.Route)) policy.Route {
	base.Name, base.Match.Paths = strings.Trim(path, "/*"), []string{path}
	change(&base)
	return base
}

func TestReplayAgreesWithTheLiveProxy(t *testing.T) {
	origin := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/login" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	s := newSite(t, origin, trustLoopback, func(s *setup) {
		s.BanTime, s.rules.BanTime = 20*time.Second, 20*time.Second
		s.Allow, s.Deny = addrSet("203.0.113.2/32"), addrSet("203.0.113.7/32")
		s.Default.Rate, s.Default.MaxBody, s.Default.RiskSize, s.Default.RiskRate = perSecond(2), 1000, 300, perMinute(40)
		s.Limits = map[string]policy.Limit{
			"login": {Rate: perMinute(50), Algorithm: counters.FixedWindow},
			"items": {Rate: perMinute(12), Algorithm: counters.SlidingWindow},
			"all":   {Rate: perSecond(1), By: []string{"all"}},
		}
		s.Routes = []policy.Route{
			routeAt(s.Default, "/health", func(r *policy.Route) { r.Exempt = true }),
			routeAt(s.Default, "/login", func(r *policy.Route) { r.Limits, r.FailureStatus = []string{"login"}, []int{401} }),
			routeAt(s.Default, "/items/*", func(r *policy.Route) { r.Limits = []string{"items", "all"} }),
		}
	})
	replay := replayOf(t, &s.setup.Policy, s.setup.rules)
	random, seen := rand.New(rand.NewPCG(1, 2)), map[string]int{}
	clients := []string{"203.0.113.1", "203.0.113.2", "2001:db8::1", "203.0.113.4", "2001:db8::2", "203.0.113.6", "203.0.113.7"}
	for i := range 1200 {
		s.advance(time.Duration(random.ExpFloat64() * float64(100*time.Millisecond)))
		client := clients[random.IntN(1+random.IntN(len(clients)))]
		path := []string{"/", "/health", "/login", "/items/1", "/Items//2?a=b"}[random.IntN(5)]
		size := []int{0, 0, 100, 100, 600, 1001}[random.IntN(6)]
		conn := s.dial()
		got := conn.ask(fmt.Sprintf("POST %s HTTP/1.1\r\nHost: app.example\r\nX-Forwarded-For: %s\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s",
			path, client, size, strings.Repeat("x", size)))
		conn.Close()
		s.untilEmpty()
		var live struct{ Reason, Limit string }
		if got.body != "" {
			must(t, json.Unmarshal([]byte(got.body), &live))
		}
		replayed := replay.Judge(&l7.LoggedRequest{
			At: counters.Instant(s.now.Load()), Client: netip.MustParseAddr(client), Method: []byte("POST"), Target: []byte(path),
			BodySize: int64(size), Status: got.StatusCode,
		})
		if replayed.Reason != live.Reason || replayed.Limit != live.Limit {
			t.Fatalf("request %d, %s with %d bytes from %s: replayed %+v, live %+v", i, path, size, client, replayed, live)
		}
		seen[live.Reason+live.Limit]++
	}
	for _, verdict := range []string{"", "rateip", "rateitems", "rateall", "joint", "size", "denied", "banned"} {
		if seen[verdict] == 0 {
			t.Errorf("the traffic never met %q: %v", verdict, seen)
		}
	}
}

func TestReplayOfWhatALogCannotShow(t *testing.T) {
	base := policy.Route{Upstream: "default", MaxBody: 100}
	limited := func(name string) policy.Route {
		return routeAt(base, "/"+name, func(r *policy.Route) { r.Limits = []string{name} })
	}
	p := &policy.Policy{
		Upstreams: map[string]netedge.UpstreamOptions{"default": {Servers: []string{"127.0.0.1:1"}}}, Default: base, DryRun: true, BanTime: time.Minute, ReadyPath: "/ready",
		Keys: map[string]policy.Key{"key": {Header: "X-Key"}, "phone": {Field: "phone"}},
		Limits: map[string]policy.Limit{
			"keyed": {Rate: perMinute(1), By: []string{"key"}, IfMissing: policy.Refuse},
			"phone": {Rate: perMinute(1), By: []string{"phone"}, DryRun: true},
			"slow":  {Concurrent: 1},
			"leaky": {Rate: perSecond(1), Algorithm: counters.LeakyBucket, Burst: 1},
			"paid":  {Credits: 1},
		},
		Routes: []policy.Route{
			limited("keyed"), limited("phone"), limited("slow"), limited("leaky"), limited("paid"),
			routeAt(base, "/hook", func(r *policy.Route) { r.Signature = &policy.Signature{Scheme: "github", Secret: []byte("s")} }),
			routeAt(base, "/files", func(r *policy.Route) { r.MaxBodyByType = map[string]int64{"image/*": 1000} }),
		},
	}
	replay, start := replayOf(t, p, netedge.Rules{}), counters.Instant(1_790_000_000*time.Second)
	judge := func(second time.Duration, method, path string, size int64, logged string) string {
		return replay.Judge(&l7.LoggedRequest{
			At: start.Add(second * time.Second), Client: netip.MustParseAddr("203.0.113.7"), Method: []byte(method), Target: []byte(path),
			UserAgent: []byte("a\r\nContent-Length: 9999"), BodySize: size, Status: 200, Duration: 2 * time.Second, Reason: []byte(logged),
		}).Reason
	}
	for _, step := range []struct {
		second       time.Duration
		method, path string
		size         int64
		want         string
	}{
		{0, "POST", "/keyed", 9, ""}, {0, "POST", "/keyed", 9, ""}, {0, "POST", "/hook", 9, ""}, {0, "POST", "/paid", 9, ""},
		{0, "POST", "/phone", 9, ""}, {0, "POST", "/phone", 9, "rate"}, {0, "OPTIONS", "/phone", 0, ""},
		{0, "PUT", "/files", 1000, ""}, {0, "PUT", "/files", 1001, "size"}, {0, "GET", "/a b\r\n", 0, ""},
		{0, "GET", "/leaky", 0, ""}, {0, "GET", "/leaky", 0, ""}, {0, "GET", "/leaky", 0, "rate"},
		{0, "GET", "/slow", 0, ""}, {1, "GET", "/slow", 0, "concurrency"}, {2, "GET", "/slow", 0, ""},
		{2, "", "\x16\x03", 0, "malformed"},
	} {
		if got := judge(step.second, step.method, step.path, step.size, ""); got != step.want {
			t.Errorf("%+v: got %q", step, got)
		}
	}
	// One lost line is no ban, so the heads keep coming.
	const last = 63
	for second := time.Duration(3); second < last; second++ {
		if got := judge(second, "", "", 0, "slow_header"); got != "slow_header" {
			t.Fatalf("got %q", got)
		}
	}
	if got := judge(last, "GET", "/", 0, ""); got != "banned" {
		t.Errorf("after many slow heads got %q, want a ban", got)
	}
	if got := judge(last, "GET", "/ready?a", 0, ""); got != "" {
		t.Errorf("the balancer's check got %q", got)
	}
	notes := strings.Join(replay.Notes(), "\n")
	for _, want := range []string{"refused: the whole policy, phone.", "would pass: phone.", "skipped: keyed.", "skipped: paid.", "passed on: hook.", "applied on: files."} {
		if !strings.Contains(notes, want) {
			t.Errorf("want %q in:\n%s", want, notes)
		}
	}
	if !p.DryRun || !p.Limits["phone"].DryRun || p.Routes[5].Signature == nil {
		t.Error("the caller's policy was changed")
	}
}
