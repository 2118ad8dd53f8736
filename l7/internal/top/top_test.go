package top

import (
	"math"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"seawall/counters"
)

func TestSteadyClientsKeepTheirRatesAmongPassersBy(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var table Table
	now := counters.Instant(1e18)
	add := func(n uint32, r Request) bool {
		addr := netip.AddrFrom4([4]byte{byte(n >> 24), byte(n >> 16), byte(n >> 8), byte(n)})
		return table.Add(counters.AddrKey(addr, 64), addr, r, now).Settled
	}
	const steady = 20
	for tick := range 7000 {
		now = now.Add(10 * time.Millisecond)
		for n := 1; n <= steady; n++ {
			// Client n asks 100/n times a second, and the even ones are always refused.
			if tick%n != 0 {
				continue
			}
			settled := add(uint32(n), Request{Refused: n%2 == 0, Upstream: time.Millisecond, BodySize: 500})
			if tick < 5800 && settled || tick > 6200 && settled != (n%2 == 1) {
				t.Fatalf("at tick %d client %d: settled is %v", tick, n, settled)
			}
		}
		for range 10 {
			add(random.Uint32()|1<<31, Request{})
		}
	}
	all, found := map[uint64]Client{}, 0
	table.AddTo(all, now)
	for _, c := range all {
		if bytes := c.Addr.As4(); bytes[0] == 0 {
			found++
			if want := 100 / float64(bytes[3]); math.Abs(c.Requests-want) > want/10 || math.Abs(c.Bytes/c.Bodies-500) > 1 {
				t.Errorf("%+v, want %.1f requests a second", c, want)
			}
		}
	}
	if found != steady || len(all) > sets*ways {
		t.Errorf("%d of the steady clients are among %d", found, len(all))
	}
}

func TestOneOffClientsAddUpToTheirRate(t *testing.T) {
	var table Table
	now := counters.Instant(1e18)
	for n := range 600 {
		now = now.Add(100 * time.Millisecond)
		addr := netip.AddrFrom4([4]byte{10, 0, byte(n >> 8), byte(n)})
		table.Add(counters.AddrKey(addr, 64), addr, Request{}, now)
	}
	all, sum := map[uint64]Client{}, 0.0
	table.AddTo(all, now)
	for _, c := range all {
		sum += c.Requests
	}
	if math.Abs(sum-10) > 1.5 {
		t.Errorf("%.1f requests a second, want 10", sum)
	}
}
