package counters

import (
	"math/rand/v2"
	"testing"
	"time"
)

// A model decides one client's request in the plainest way, from whole milliseconds.
type model func(ms int64) (admitted bool, delay int64)

// bucketModel counts in 1/per parts of a token, so that it is exact.
func bucketModel(count, per, burst int64) model {
	parts, last := burst*per, int64(0)
	return func(ms int64) (bool, int64) {
		parts, last = min(burst*per, parts+(ms-last)*count), ms
		if parts < per {
			return false, 0
		}
		parts -= per
		return true, 0
	}
}

func leakyModel(count, per, burst int64) model {
	var departures []int64
	return func(ms int64) (bool, int64) {
		leaves, waiting := ms, int64(0)
		for _, at := range departures {
			if leaves = max(ms, at+per/count); at > ms {
				waiting++
			}
		}
		if leaves > ms && waiting >= burst {
			return false, 0
		}
		departures = append(departures, leaves)
		return true, leaves - ms
	}
}

func intervalModel(count, per, burst int64) model {
	tokens, refill := burst, int64(0)
	return func(ms int64) (bool, int64) {
		for ; tokens < burst && refill <= ms; refill += per {
			tokens = min(burst, tokens+count)
		}
		if tokens == burst {
			refill = ms + per
		}
		if tokens == 0 {
			return false, 0
		}
		tokens--
		return true, 0
	}
}

func windowModel(count, per int64, sliding bool) model {
	var current, previous, began int64
	return func(ms int64) (bool, int64) {
		for ; current+previous > 0 && began+per <= ms; began += per {
			if current, previous = 0, current; !sliding {
				previous = 0
			}
		}
		if current+previous == 0 {
			began = ms
		}
		// The window before weighs a hair under its overlap, rounded down.
		if current+max(0, previous*(began+per-ms)-1)/per >= count {
			return false, 0
		}
		current++
		return true, 0
	}
}

func TestAlgorithmsAgreeWithTheirModels(t *testing.T) {
	table := openTable(t, Options{MaxKeys: 1 << 14})
	for seed := range 1500 {
		random := rand.New(rand.NewPCG(uint64(seed), 1))
		pick := func(from ...int64) int64 { return from[random.IntN(len(from))] }
		count, per := pick(1, 2, 5, 10, 25), pick(1000, 2000, 10_000)
		burst := count * pick(1, 2, 5)
		algorithm := algorithms[seed%len(algorithms)]
		if algorithm == TokenBucket || algorithm == LeakyBucket {
			burst = 1 + random.Int64N(30)
		}
		plain := map[Algorithm]model{
			TokenBucket: bucketModel(count, per, burst), LeakyBucket: leakyModel(count, per, burst),
			IntervalBucket: intervalModel(count, per, burst),
			FixedWindow:    windowModel(count, per, false), SlidingWindow: windowModel(count, per, true),
		}[algorithm]
		spec := LimitSpec{Algorithm: algorithm, Rate: Rate{count, time.Duration(per) * time.Millisecond}, Burst: burst}
		l, k := table.Limit(spec), numbered(seed)
		for i, ms := 0, int64(0); i < 300; i++ {
			ms += random.Int64N(1 + pick(0, 0, 0, 0, 0, per/count, per/count, per/count, per/count, 3*per/count, pick(0, 0, 3*per)))
			if random.IntN(200) == 0 {
				ms += random.Int64N(int64(900 * day / time.Millisecond)) // long enough for stored times to wrap
			}
			now := start.Add(time.Duration(ms) * time.Millisecond)
			peeked := peekAt(l, k, now)
			d := l.Take(k, now)
			admit, delay := plain(ms)
			if d.Admitted() != admit || d.Delay != time.Duration(delay)*time.Millisecond || peeked.Outcome != d.Outcome || peeked.Remaining != d.Remaining {
				t.Fatalf("seed %d, %+v, request %d at %d ms: got %+v after peeking %+v; the model says %v, %d ms", seed, spec, i, ms, d, peeked, admit, delay)
			}
			if !admit && (peekAt(l, k, now.Add(d.RetryAfter-1)).Admitted() || !peekAt(l, k, now.Add(d.RetryAfter)).Admitted()) {
				t.Fatalf("seed %d, %+v, request %d at %d ms: a retry after %v is not the first to pass", seed, spec, i, ms, d.RetryAfter)
			}
		}
	}
}

func TestSteadyClientUnderItsLimitIsNeverRefused(t *testing.T) {
	table := smallTable(t)
	for _, algorithm := range algorithms {
		for client, rate := range []Rate{{1, time.Minute}, {3, time.Second}, {10, time.Second}, {300, time.Minute}, {20, day}} {
			l := table.Limit(LimitSpec{Algorithm: algorithm, Rate: rate})
			gap := rate.interval() * 101 / 100
			for i := range 2000 {
				if d := l.Take(numbered(client), start.Add(12345+time.Duration(i)*gap)); d.Outcome != Pass {
					t.Fatalf("%v at %v: request %d got %+v", algorithm, rate, i, d)
				}
			}
		}
	}
}

// The meter's model is the true number of requests in the last window.
func TestMeterFollowsTheTrueRate(t *testing.T) {
	for seed := range 300 {
		random := rand.New(rand.NewPCG(uint64(seed), 2))
		m := newMeter(12+random.Int64N(200), time.Second)
		percent := 20 + random.Int64N(200)
		gap := time.Second * 100 / time.Duration(m.limit*percent)
		word, now := uint64(0), start.Add(time.Duration(random.Int64N(1e9)))
		for i := range int64(1500) {
			r := m.read(word, now)
			switch over := m.exceeds(r, m.limit); {
			case over && percent <= 100:
				t.Fatalf("seed %d: request %d at %d%% of %d is over", seed, i, percent, m.limit)
			case !over && percent >= 125 && i > 2*m.limit:
				t.Fatalf("seed %d: request %d at %d%% of %d is not over", seed, i, percent, m.limit)
			}
			word, now = r.plusOne(), now.Add(gap)
		}
	}
}
