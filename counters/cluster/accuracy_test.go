package cluster

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"seawall/counters"
)

func TestBurstOnThreeNodes(t *testing.T) {
	t.Parallel()
	all := startNodes(t, 3, Options{URL: startServer(t).url()})
	eachAlgorithm(t, func(t *testing.T, algorithm counters.Algorithm) {
		spec := exactly(1000, algorithm)
		for k, spread := range [][]int{{0, 1, 2}, {0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 2}} {
			got := 0
			for i := range 5000 {
				got += all[spread[i%len(spread)]].admitted(spec, numbered(k), 1)
			}
			within(t, spread, got, 1000, 3)
		}
	})
}

// The cluster and a lone table are offered the same requests at the same moments.
func TestSteadyLoadAdmitsWhatOneNodeWould(t *testing.T) {
	t.Parallel()
	all := startNodes(t, 3, Options{URL: startServer(t).url()})
	lone := openTable(t, "")
	type stream struct {
		spec      counters.LimitSpec
		perSecond int
		spread    []int
	}
	var streams []stream
	even, uneven := []int{0, 1, 2}, append(make([]int, 18), 1, 2)
	for _, algorithm := range []counters.Algorithm{counters.TokenBucket, counters.SlidingWindow, counters.FixedWindow} {
		spec := counters.LimitSpec{Algorithm: algorithm, Rate: counters.Rate{Count: 1000, Per: 2 * time.Second}}
		streams = append(streams, stream{spec, 2500, even}, stream{spec, 2500, uneven}, stream{spec, 400, even})
	}
	inParallel(len(streams), func(id int) int {
		s, began := streams[id], time.Now()
		reference := lone.Limit(s.spec)
		offered, got, wanted := 0, 0, 0
		tick := time.NewTicker(2 * time.Millisecond)
		defer tick.Stop()
		for ; time.Since(began) < 5500*time.Millisecond; <-tick.C {
			// A stalled machine drops the requests that it missed, as catching up would be a burst.
			for range int(math.Round(float64(s.perSecond) / 500)) {
				got += all[s.spread[offered%len(s.spread)]].admitted(s.spec, numbered(id), 1)
				if reference.Take(numbered(id), lone.Now()).Admitted() {
					wanted++
				}
				if offered++; s.perSecond < 500 && offered%5 == 4 {
					<-tick.C
				}
			}
		}
		within(t, fmt.Sprint(s.spec.Algorithm, " at ", s.perSecond, "/s over ", len(s.spread)), got, wanted, 3)
		if s.perSecond < 500 {
			want(t, "admitted under the limit", got, offered)
		}
		return 0
	})
}

func TestSmallLimitOvershootsByAtMostTheOtherNodes(t *testing.T) {
	t.Parallel()
	all := startNodes(t, 2, Options{URL: startServer(t).url()})
	spec := exactly(4, counters.TokenBucket)
	got := all[0].admitted(spec, client7(), 4) + all[1].admitted(spec, client7(), 1) + all[0].admitted(spec, client7(), 4)
	all.flush()
	if got += all[1].admitted(spec, client7(), 4); got < 4 || got > 5 {
		t.Errorf("admitted %d, want 4 and at most one more", got)
	}
}

func TestRetryAfterHoldsWithRedis(t *testing.T) {
	t.Parallel()
	n := startNodes(t, 2, Options{URL: startServer(t).url()})[1]
	for k, mode := range []counters.SyncMode{counters.Async, counters.Strict} {
		spec := counters.LimitSpec{Rate: counters.Rate{Count: 5, Per: time.Minute}, Burst: 1, Sync: mode}
		n.request(spec, numbered(k))
		now := n.now()
		d := n.limit(spec).Take(numbered(k), now)
		n.round()
		want(t, "second request", d.Outcome, counters.Refuse)
		want(t, "retry", peekAt(n.limit(spec), numbered(k), now.Add(d.RetryAfter+time.Microsecond)).Outcome, counters.Pass)
	}
}

func TestStrictLimitIsExact(t *testing.T) {
	t.Parallel()
	redis := startServer(t)
	all := startNodes(t, 3, Options{URL: redis.url()})
	eachAlgorithm(t, func(t *testing.T, algorithm counters.Algorithm) {
		spec := exactly(10, algorithm)
		spec.Sync = counters.Strict
		want(t, "admitted", inParallel(200, func(i int) int { return all[i%3].admitted(spec, client7(), 1) }), 10)
		for _, n := range all {
			want(t, "admitted afterwards", n.admitted(spec, client7(), 1), 0)
			d := n.limit(spec).Take(client7(), n.now())
			want(t, "a flood is refused locally", d.Outcome == counters.Refuse && d.RetryAfter > time.Hour, true)
		}
		for i := range int64(9) {
			want(t, "remaining", all[i%3].request(spec, numbered(1)).Remaining, 9-i)
		}
		all[2].limit(spec).Refund(numbered(1), all[2].now())
		want(t, "admitted after a refund", all[2].admitted(spec, numbered(1), 9), 2)
	})
}

func TestConcurrencyIsSummedOverNodes(t *testing.T) {
	t.Parallel()
	all := startNodes(t, 3, Options{URL: startServer(t).url()})
	gauges := func(spec counters.ConcurrencySpec) (handles []*counters.Concurrency) {
		for _, n := range all {
			handles = append(handles, n.table.Concurrency(spec))
		}
		return handles
	}
	for _, mode := range []counters.SyncMode{counters.Async, counters.Strict} {
		c := gauges(counters.ConcurrencySpec{Name: fmt.Sprint(mode), Max: 30, Sync: mode})
		var slots [200]counters.Slot
		held := inParallel(len(slots), func(i int) int {
			slot, ok := all[i%3].acquire(c[i%3], client7())
			slots[i] = slot
			return int(oneIf(ok))
		})
		if held < 30 || held > 45 || mode == counters.Strict && held != 30 {
			t.Errorf("mode %d: %d slots of 30 are held", mode, held)
		}
		for _, slot := range slots {
			slot.Release()
		}
		eventually(t, "the releases reach every node", func() bool {
			all.flush()
			slot, ok := all[0].acquire(c[0], client7())
			slot.Release()
			return ok && c[0].Peek(client7(), all[0].now()).Remaining == 29
		})
	}

	// A caller that cannot wait, as at accept, and then the death of the node that holds the slots.
	c := gauges(counters.ConcurrencySpec{Name: "connections", Max: 5})
	for range 5 {
		c[0].AcquireUnsynced(client7(), all[0].now())
	}
	admits := func() bool {
		slot, d := c[1].AcquireUnsynced(client7(), all[1].now())
		slot.Release()
		return d.Admitted()
	}
	eventually(t, "the other node refuses", func() bool { return !admits() })
	all[0].Close()
	eventually(t, "the dead node's lease ends", func() bool {
		slot, ok := all[1].acquire(c[1], client7())
		slot.Release()
		return ok && all[1].Status().Nodes == 2
	})
}

func TestTwoProcessesOnOneTableCountNothingTwice(t *testing.T) {
	t.Parallel()
	redis := startServer(t)
	eachAlgorithm(t, func(t *testing.T, algorithm counters.Algorithm) {
		path, spec := filepath.Join(t.TempDir(), "table"), exactly(5000, algorithm)
		o := Options{URL: redis.url(), Interval: time.Millisecond}
		old := startNodeOn(t, openTable(t, path), o)
		for range 10 {
			pair := nodes{old, startNodeOn(t, openTable(t, path), o)}
			want(t, "admitted", inParallel(4, func(i int) int { return pair[i%2].admitted(spec, client7(), 100) }), 400)
			old.Close()
			old.table.Close()
			old = pair[1]
		}
		old.Close()
		want(t, "in Redis", spent(t, redis.url(), spec, client7()), 4000)
		want(t, "left on the node", old.admitted(spec, client7(), 2000), 1000)
	})
}

func TestCountsLeftUnsentAreSentByTheNextProcess(t *testing.T) {
	t.Parallel()
	redis, path, spec := newServer(t), filepath.Join(t.TempDir(), "table"), exactly(100, counters.SlidingWindow)
	first := startNodeOn(t, openTable(t, path), Options{URL: redis.url()})
	first.admitted(spec, client7(), 60)
	first.Close()
	first.table.Close()
	redis.start()
	second := startNodeOn(t, openTable(t, path), Options{URL: redis.url()})
	second.round() // before its policy is loaded
	second.limit(spec)
	eventually(t, "Redis has the count", func() bool { return len(redis.keys("*:count:*")) > 0 })
	want(t, "in Redis", spent(t, redis.url(), spec, client7()), 60)
}

func TestTrafficFollowsKeysNotRequests(t *testing.T) {
	t.Parallel()
	redis := startServer(t)
	n := startNodes(t, 2, Options{URL: redis.url(), Interval: time.Hour})[0]
	shared, local := exactly(10_000_000, counters.SlidingWindow), exactly(10, counters.TokenBucket)
	local.Sync = counters.Local
	for i := range 50_000 {
		n.admitted(shared, numbered(i%10), 1)
		n.admitted(local, numbered(i%10), 1)
	}
	n.round()
	n.round()
	if synced := n.Status().KeysSynced; synced < 10 || synced > 20 || len(redis.keys("*:count:*")) != 10 {
		t.Errorf("%d reports for 10 keys; Redis has %v", synced, redis.keys("*"))
	}
}

func TestAKeyFarBelowItsLimitStaysOnItsNode(t *testing.T) {
	t.Parallel()
	eachAlgorithm(t, func(t *testing.T, algorithm counters.Algorithm) {
		const untold = 5 // a third of 5%
		redis, spec := startServer(t), exactly(300, algorithm)
		all := startNodes(t, 3, Options{URL: redis.url()})
		for i := range 1000 {
			all[i%3].admitted(spec, numbered(i), untold)
		}
		all.flush()
		want(t, "new keys in Redis", len(redis.keys("*:count:*")), 0)
		// From the next admission on, none is left out.
		for more := 1; more <= 2; more++ {
			all[0].admitted(spec, numbered(0), 1)
			all.flush()
			want(t, "in Redis", spent(t, redis.url(), spec, numbered(0)), untold+more)
		}
		redis.do("FLUSHALL")
		eventually(t, "the one key is back", func() bool { return len(redis.keys("*:count:*")) > 0 })
		all.flush()
		want(t, "keys in a Redis that was emptied", len(redis.keys("*:count:*")), 1)
	})
}

// The client uses up its limit on one node, and then takes what it can from each of the others.
func TestAClientOnTenNodesStaysWithinTheStatedError(t *testing.T) {
	t.Parallel()
	all := startNodes(t, 10, Options{URL: startServer(t).url()})
	eachAlgorithm(t, func(t *testing.T, algorithm counters.Algorithm) {
		for k, limit := range []int{150, 400, 3000} {
			spec, got := exactly(int64(limit), algorithm), 0
			for _, n := range all {
				for tries := 0; tries < 2*limit && n.admitted(spec, numbered(k), 1) == 1; tries++ {
					got++
					if n != all[0] {
						n.round() // so that only what is kept back counts, and not the time that a report takes
					}
				}
				n.round()
			}
			if most := limit + limit/20 + len(all); got < limit || got > most {
				t.Errorf("%d are admitted, want %d to %d", got, limit, most)
			}
		}
	})
}

func TestAClientOnTenNodesAtOnceStaysWithinTheStatedError(t *testing.T) {
	t.Parallel()
	all := startNodes(t, 10, Options{URL: startServer(t).url()})
	eachAlgorithm(t, func(t *testing.T, algorithm counters.Algorithm) {
		for k, limit := range []int{150, 400, 3000} {
			var got atomic.Int64
			var asking sync.WaitGroup
			for _, n := range all {
				asking.Go(func() { got.Add(int64(n.admitted(exactly(int64(limit), algorithm), numbered(k), limit/2))) })
			}
			asking.Wait()
			t.Logf("%d of %d are admitted", got.Load(), limit)
			if most := limit + limit/20 + len(all)*max(15, limit*15/1000); got.Load() < int64(limit) || got.Load() > int64(most) {
				t.Errorf("%d are admitted, want %d to %d", got.Load(), limit, most)
			}
		}
	})
}

func TestPrefixesAreSeparateClusters(t *testing.T) {
	t.Parallel()
	url, spec := startServer(t).url(), exactly(3, counters.FixedWindow)
	spec.Sync = counters.Strict
	for _, prefix := range []string{"shop", "blog"} {
		want(t, prefix, startNodes(t, 1, Options{URL: url, Prefix: prefix})[0].admitted(spec, client7(), 9), 3)
	}
	if _, err := Start(openTable(t, ""), Options{URL: url, Prefix: "{a}"}); err == nil {
		t.Error("a prefix with a hash tag is accepted")
	}
}

func TestNodesWarnOfAnotherSecret(t *testing.T) {
	t.Parallel()
	url := startServer(t).url()
	var all nodes
	for _, fingerprint := range []string{"a", "a", "b"} {
		all = append(all, startNodeOn(t, openTable(t, ""), Options{URL: url, Fingerprint: fingerprint}))
	}
	all.awaitHealth(t)
	eventually(t, "a warning", func() bool { return all[0].events.count("another secret") == 1 })
	want(t, "strangers", slices.Equal([]int{all[0].Status().OtherSecret, all[2].Status().OtherSecret}, []int{1, 2}), true)
}
