package l7_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"seawall/counters"
	"seawall/counters/cluster"
	"seawall/l7/policy"
	"seawall/netedge"
)

// priced makes every request cost 2 credits, from one balance.
func priced(initial int64, changes ...func(*policy.Limit)) func(*setup) {
	limit := policy.Limit{Credits: 2, Initial: initial, By: []string{"all"}}
	for _, change := range changes {
		change(&limit)
	}
	return func(s *setup) {
		if s.Limits == nil {
			s.Limits = map[string]policy.Limit{}
		}
		everywhere(limit)(s)
	}
}

func refundOn(statuses ...int) func(*policy.Limit) {
	return func(l *policy.Limit) { l.RefundOn = statuses }
}

func emptyReply(status int) string {
	return fmt.Sprintf("HTTP/1.1 %d X\r\nContent-Length: 0\r\n\r\n", status)
}

func TestPolicyCreditsAreDebitedFirstAndRefundedOnListedStatuses(t *testing.T) {
	eachStore(t, func(t *testing.T, store *store) {
		s, client, upstream, _ := scripted(t, get, store.join, priced(10, refundOn(500, 502)))
		if got := store.balance(); got != 8 {
			t.Fatalf("with the request at the upstream, the balance is %d", got)
		}
		upstream.send(emptyReply(200))
		client.reply().is(t, 200).withFields(t, "RateLimit", `"x";r=8;a=8`, "RateLimit-Policy", `"x";q=10;qu="credits"`)
		for _, c := range []struct {
			status int
			want   int64
		}{{500, 8}, {503, 6}, {404, 4}} {
			client.send(get)
			upstream.head()
			upstream.send(emptyReply(c.status))
			client.reply().is(t, c.status)
			store.holds(s, c.want)
		}
		client.send(get)
		upstream.head()
		upstream.send("no reply\r\n\r\n")
		client.reply().is(t, 502)
		store.holds(s, 4)
	})
}

func TestPolicyCreditsPayOnlyForRequestsThatWereSent(t *testing.T) {
	eachStore(t, func(t *testing.T, store *store) {
		origin := newRawOrigin(t)
		s := newSite(t, origin.address(), store.join, func(s *setup) { s.Default.MaxBody = 4 }, priced(10))

		client := s.dial()
		client.send("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 4\r\n\r\nx")
		store.eventually("the debit", func() bool { return store.balance() == 8 })
		client.Close()
		store.holds(s, 10)

		s.ask(wireText(inChunks("POST /", "12345"))).is(t, 413)
		store.holds(s, 10)
		origin.expectNoCall()

		client = s.dial()
		client.send(get)
		origin.accept().head()
		must(t, client.SetLinger(0))
		client.Close()
		store.holds(s, 8)

		s.reload(func(s *setup) { s.Upstreams = unreachable(t) })
		s.ask(get).is(t, 502)
		store.holds(s, 8)
	})
}

func TestPolicyCreditsAreNotDebitedAgainByARetry(t *testing.T) {
	eachStore(t, func(t *testing.T, store *store) {
		origin := newRawOrigin(t)
		s := newSite(t, origin.address(), store.join, priced(10))
		client := s.dial()
		client.send(get)
		stale := origin.accept()
		stale.head()
		stale.send(emptyReply(200))
		client.reply().is(t, 200)

		client.send(get)
		stale.head()
		stale.Close()
		fresh := origin.accept()
		fresh.head()
		fresh.send(emptyReply(200))
		client.reply().is(t, 200)
		store.holds(s, 6)
	})
}

func TestPolicyCreditsRunOutAndAreToppedUp(t *testing.T) {
	eachStore(t, func(t *testing.T, store *store) {
		s := newPolicySite(t, store.join, priced(5, func(l *policy.Limit) { l.WarnAt = 80 }), func(s *setup) {
			s.Limits["quota"] = windowOf(3)
			s.Routes[0].Limits = []string{"x", "quota"}
		})
		s.gets("200", "GET /").withFields(t, "RateLimit-Warning", "")
		s.gets("200", "GET /").withFields(t, "RateLimit-Warning", `"x"`)
		s.gets("429 429 429", "GET /").is(t, 429, `"reason":"credits","limit":"x"`)
		s.reload(func(s *setup) {
			limit := s.Limits["x"]
			limit.Reply = &policy.Reply{Status: 200, Body: []byte("later")}
			s.Limits = map[string]policy.Limit{"x": limit, "quota": s.Limits["quota"]}
		})
		s.do("GET /").is(t, 200, "later")
		if store.holds(s.site, 1); s.calls.Load() != 2 {
			t.Fatalf("the upstream was called %d times", s.calls.Load())
		}
		_, err := store.credits.Add(context.Background(), cluster.CreditSpec{Name: "x"}, counters.Key{}, 9)
		must(t, err)
		// Neither limit's refusals spend the other's quota.
		s.do("GET /").is(t, 200, "body of")
		s.do("GET /").is(t, 429, `"limit":"quota"`)
		store.holds(s.site, 8)
	})
}

func TestPolicyDryRunSpendsNoRealCredits(t *testing.T) {
	for name, changes := range map[string][]func(*setup){
		"flag":  {priced(4), func(s *setup) { s.DryRun = true }},
		"limit": {priced(4, func(l *policy.Limit) { l.DryRun = true })},
	} {
		t.Run(name, func(t *testing.T) {
			eachStore(t, func(t *testing.T, store *store) {
				s := newPolicySite(t, append(changes, store.join)...)
				s.gets("200 200", "GET /").withFields(t, "RateLimit", "")
				s.logged("reason=credits", 0)
				s.gets("200 200", "GET /")
				store.eventually("the refusal is logged", func() bool { return strings.Contains(s.events.String(), "reason=credits") })
				store.holds(s.site, -1)
			})
		})
	}
}

// admitted sends 200 requests at once, spread over the sites, and counts those that are served.
func admitted(t *testing.T, sites ...*policySite) (served int) {
	clients := make([]*peer, 200)
	for i := range clients {
		clients[i] = sites[i%len(sites)].dial()
	}
	for i, client := range clients {
		client.send(wireText("GET /" + fromClient(fmt.Sprint("203.0.113.", i))))
	}
	for _, client := range clients {
		if r := client.reply(); r.StatusCode == http.StatusOK {
			served++
		} else {
			r.is(t, 429)
		}
	}
	return served
}

func TestPolicyCreditsAreExactOnTwoSites(t *testing.T) {
	eachStore(t, func(t *testing.T, store *store) {
		a, b := newPolicySite(t, store.join, priced(21)), newPolicySite(t, store.join, priced(21))
		if served := admitted(t, a, b); served != 10 || a.calls.Load()+b.calls.Load() != 10 {
			t.Errorf("21 credits paid for %d requests", served)
		}
		store.holds(b.site, 1)
	})
}

func TestPolicyStrictLimitIsExactOnThreeSites(t *testing.T) {
	store := newRedisStore(t)
	for algorithm := range counters.SlidingWindow + 1 {
		if algorithm == counters.LeakyBucket {
			continue
		}
		limit := everywhere(policy.Limit{
			Rate: counters.Rate{Count: 10, Per: 24 * time.Hour}, Algorithm: algorithm, By: []string{"all"}, Sync: counters.Strict,
		})
		var sites []*policySite
		for range 3 {
			sites = append(sites, newPolicySite(t, store.join, limit))
		}
		if served := admitted(t, sites...); served != 10 {
			t.Errorf("%v admitted %d", algorithm, served)
		}
	}
}

func TestPolicyStrictConcurrencyIsSharedAndFreed(t *testing.T) {
	store := newRedisStore(t)
	one := func(s *setup) {
		s.Limits = map[string]policy.Limit{}
		everywhere(policy.Limit{Concurrent: 1, By: []string{"all"}, Sync: counters.Strict})(s)
	}
	other := newPolicySite(t, store.join, one)
	_, client, upstream, _ := scripted(t, get, store.join, one)
	other.do("GET /").is(t, 429, `"reason":"concurrency"`)
	upstream.send(emptyReply(200))
	client.reply().is(t, 200)
	store.eventually("the place is free", func() bool { return other.do("GET /").StatusCode == http.StatusOK })
}

func TestPolicyWaitingAsToldIsEnoughWithRedis(t *testing.T) {
	for name, mode := range map[string]counters.SyncMode{"async": counters.Async, "strict": counters.Strict} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store := newRedisStore(t)
			limit := everywhere(policy.Limit{Rate: perSecond(5), Burst: 1, Sync: mode})
			s, other := newPolicySite(t, store.join, limit), newPolicySite(t, store.join, limit)
			var r reply
			store.eventually("a refusal", func() bool {
				r = s.do("GET /")
				return r.StatusCode != http.StatusOK
			})
			r.is(t, 429).withFields(t, "Retry-After", "1")
			time.Sleep(time.Second) // Redis's clock cannot be moved
			other.gets("200", "GET /")
		})
	}
}

func TestPolicyStrictLimitsAndCreditsInAnOutage(t *testing.T) {
	for mode, want := range map[counters.FailMode]string{
		counters.FailLocal: "200 429", counters.FailOpen: "200 200 200", counters.FailClosed: "503 503",
	} {
		strict := windowOf(2)
		strict.Sync, strict.OnRedisError = counters.Strict, mode
		store := newRedisStore(t)
		sites := []*policySite{
			newPolicySite(t, store.join, everywhere(strict)),
			newPolicySite(t, store.join, priced(4, func(l *policy.Limit) { l.OnRedisError = mode })),
		}
		for _, s := range sites {
			s.gets("200", "GET /")
		}
		store.killRedis()
		for _, s := range sites {
			if r := s.gets(want, "GET /"); mode == counters.FailClosed {
				r.is(t, 503, `"reason":"redis_down"`)
			}
		}
	}
}

// unreachable is an upstream whose socket does not exist.
func unreachable(t *testing.T) map[string]netedge.UpstreamOptions {
	dir, err := os.MkdirTemp("", "s") // short enough for a socket's name
	must(t, err)
	t.Cleanup(func() { os.Remove(dir) })
	return map[string]netedge.UpstreamOptions{"default": {Servers: []string{"unix:" + dir + "/none"}}}
}
