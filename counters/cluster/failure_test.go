package cluster

import (
	"syscall"
	"testing"
	"time"

	"seawall/counters"
)

func TestEveryKeyExpires(t *testing.T) {
	t.Parallel()
	redis := startServer(t)
	all := startNodes(t, 2, Options{URL: redis.url()})
	tick := time.NewTicker(50 * time.Millisecond)
	defer tick.Stop()
	for i := range 70 {
		<-tick.C
		for _, algorithm := range algorithms {
			spec := counters.LimitSpec{Algorithm: algorithm, Rate: counters.Rate{Count: 30, Per: time.Second}}
			want(t, "admitted under the limit", all[i%2].admitted(spec, client7(), 1), 1)
		}
		if keys := redis.keys("*:count:*"); i%20 == 10 && len(keys) > 2 {
			redis.do("DEL", keys[0])
			redis.do("PERSIST", keys[1])
			// In one step, or a sync could write the key anew in between.
			redis.do("EVAL", `redis.call("DEL", KEYS[1]) return redis.call("LPUSH", KEYS[1], "something else's")`, 1, keys[2])
		}
	}
	all.flush()
	keys := redis.keys("*")
	for _, key := range keys {
		if ms := redis.do("PTTL", key).(int64); ms == -1 || ms > 2100 {
			t.Errorf("%s has a PTTL of %d", key, ms)
		}
	}
	want(t, "errors", all[0].Status().Errors+all[1].Status().Errors, 0)
	want(t, "there are keys", len(keys) > 2, true)
}

func TestSharedCountingSurvives(t *testing.T) {
	t.Parallel()
	type scene struct {
		redis *server
		relay *relay
		all   nodes
	}
	for name, c := range map[string]struct {
		timeout       time.Duration
		strike, mend  func(*testing.T, scene)
		outageIsNoted bool
	}{
		"script flush": {strike: func(_ *testing.T, s scene) { s.redis.do("SCRIPT", "FLUSH") }},
		"emptied":      {strike: func(_ *testing.T, s scene) { s.redis.do("FLUSHALL") }},
		"killed": {
			strike: func(_ *testing.T, s scene) { s.redis.kill() },
			mend:   func(_ *testing.T, s scene) { s.redis.start() }, outageIsNoted: true,
		},
		"frozen": {
			timeout: time.Second,
			strike:  func(_ *testing.T, s scene) { s.redis.signal(syscall.SIGSTOP) },
			mend:    func(_ *testing.T, s scene) { s.redis.signal(syscall.SIGCONT) }, outageIsNoted: true,
		},
		"out of memory": {
			strike: func(_ *testing.T, s scene) { s.redis.do("CONFIG", "SET", "maxmemory", 1) },
			mend:   func(_ *testing.T, s scene) { s.redis.do("CONFIG", "SET", "maxmemory", 0) }, outageIsNoted: true,
		},
		"demoted, its connections left open": {strike: func(t *testing.T, s scene) {
			master := startServer(t)
			s.relay.to.Store(master)
			s.redis.do("REPLICAOF", "127.0.0.1", master.port)
			for _, n := range s.all {
				eventually(t, "READONLY is noticed", func() bool { return n.events.count("READONLY") > 0 })
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := scene{redis: startServer(t)}
			s.relay = startRelay(t, s.redis)
			s.all = startNodes(t, 3, Options{URL: s.relay.url, Timeout: c.timeout})
			spend := func() {
				for _, algorithm := range algorithms {
					for _, n := range s.all {
						want(t, "admitted", n.admitted(exactly(1000, algorithm), client7(), 100), 100)
					}
				}
			}
			spend()
			for _, n := range s.all { // twice round, so that some node has seen the whole count
				s.all.flush()
				n.resendAll()
			}
			c.strike(t, s)
			spend()
			if c.outageIsNoted {
				s.all.awaitOutage(t)
				want(t, "admitted of a new key", s.all[0].admitted(exactly(5, counters.FixedWindow), numbered(1), 20), 5)
				c.mend(t, s)
			}
			s.all.awaitHealth(t)
			for _, algorithm := range algorithms {
				got := 0
				eventually(t, "Redis has every node's count of "+algorithm.String(), func() bool {
					s.all.flush()
					got = spent(t, s.relay.url, exactly(1000, algorithm), client7())
					return got >= 600
				})
				want(t, "in Redis under "+algorithm.String(), got, 600)
			}
			if down, up := s.all[0].events.count("Redis is down"), s.all[0].events.count("Redis is up"); c.outageIsNoted && (down == 0 || up != down+1) {
				t.Errorf("%d events of Redis going down and %d of it coming up", down, up)
			}
		})
	}
}

func TestEmptiedRedisIsRefilledWithoutTraffic(t *testing.T) {
	t.Parallel()
	redis := startServer(t)
	n := startNodes(t, 1, Options{URL: redis.url()})[0]
	async, strict := exactly(10, counters.TokenBucket), exactly(10, counters.SlidingWindow)
	strict.Sync = counters.Strict
	n.admitted(async, client7(), 6)
	n.admitted(strict, client7(), 6)
	n.round()
	redis.do("FLUSHALL")
	eventually(t, "both keys are back", func() bool { return len(redis.keys("*:count:*")) == 2 })
	want(t, "async", spent(t, redis.url(), async, client7()), 6)
	want(t, "strict", spent(t, redis.url(), strict, client7()), 6)
}

func TestLostRepliesCountNothingTwice(t *testing.T) {
	t.Parallel()
	redis := startServer(t)
	relay := startRelay(t, redis)
	n := startNodes(t, 1, Options{URL: relay.url})[0]
	n.admitted(exactly(5, counters.TokenBucket), numbered(1), 1) // loads the script
	n.round()
	for k, mode := range []counters.SyncMode{counters.Async, counters.Strict} {
		for _, algorithm := range algorithms {
			spec, key := exactly(1000, algorithm), numbered(100+k)
			spec.Sync = mode
			lost, text := relay.lost.Load(), hexKey(key)
			n.admitted(spec, key, 8) // more than a node keeps to itself
			n.round()
			relay.lose.Store(&text)
			want(t, "admitted", n.admitted(spec, key, 4), 4)
			eventually(t, "a reply is lost", func() bool { return relay.lost.Load() > lost && int64(n.events.count("Redis is up")) > lost+1 })
			got := 0
			eventually(t, "Redis has the count", func() bool {
				n.round()
				got = spent(t, redis.url(), spec, key)
				return got >= 12
			})
			want(t, algorithm.String(), got, 12)
		}
	}
}

func TestOnRedisError(t *testing.T) {
	t.Parallel()
	redis := newServer(t)
	n := startNodeOn(t, openTable(t, ""), Options{URL: redis.url()})
	if status := n.Status(); status.Healthy || status.Cause == "" {
		t.Errorf("started without Redis as %+v", status)
	}
	for k, mode := range []counters.SyncMode{counters.Async, counters.Strict, counters.Local} {
		for j, wanted := range []int{counters.FailLocal: 5, counters.FailOpen: 20, counters.FailClosed: 0} {
			if mode == counters.Local {
				wanted = 5
			}
			spec, key := exactly(5, counters.FixedWindow), numbered(10*k+j)
			spec.Sync, spec.OnRedisError = mode, counters.FailMode(j)
			want(t, "admitted", n.admitted(spec, key, 20), wanted)
			want(t, "unavailable", n.limit(spec).TakeUnsynced(key, n.now()).Outcome == counters.Unavailable, wanted == 0)
			c := n.table.Concurrency(counters.ConcurrencySpec{Max: 5, Sync: mode, OnRedisError: spec.OnRedisError})
			want(t, "slots", inParallel(20, func(int) int { _, ok := n.acquire(c, key); return int(oneIf(ok)) }), wanted)
		}
	}
	eventually(t, "several probes fail", func() bool { return n.Status().Errors > 3 })
	redis.start()
	nodes{n}.awaitHealth(t)
	want(t, "events of Redis being down", n.events.count("Redis is down"), 1)
	want(t, "events of it being up", n.events.count("Redis is up"), 1)
}

func TestSilentRedisTripsTheBreaker(t *testing.T) {
	t.Parallel()
	redis := startServer(t)
	n := startNodes(t, 1, Options{URL: redis.url(), Timeout: time.Second})[0]
	spec := exactly(10, counters.SlidingWindow)
	spec.Sync = counters.Strict
	n.admitted(spec, client7(), 4)
	redis.signal(syscall.SIGSTOP)
	want(t, "the request that waits", n.request(spec, client7()).Outcome, counters.Pass)
	for i := range 20 {
		wanted := counters.Refuse
		if i < 5 {
			wanted = counters.Pass
		}
		want(t, "a later one, decided at once", n.limit(spec).Take(client7(), n.now()).Outcome, wanted)
	}
}

// A bucket refills while Redis is away, so what the nodes admitted meanwhile is not owed afterwards.
func TestOutageLeavesAnHonestClientNoDebt(t *testing.T) {
	t.Parallel()
	redis := startServer(t)
	all := startNodes(t, 3, Options{URL: redis.url()})
	spec := counters.LimitSpec{Rate: counters.Rate{Count: 100, Per: time.Second}, Burst: 20}
	redis.kill()
	all.awaitOutage(t)
	tick := time.NewTicker(12 * time.Millisecond)
	defer tick.Stop()
	for i := range 350 {
		if <-tick.C; i == 250 {
			redis.start()
		}
		want(t, "admitted", all[i%3].admitted(spec, client7(), 1), 1)
	}
	all.awaitHealth(t)
	all.flush()
	want(t, "admitted afterwards", all[0].admitted(spec, client7(), 5), 5)
}
