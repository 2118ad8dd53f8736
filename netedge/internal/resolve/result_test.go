package resolve

import (
	"net/netip"
	"sync/atomic"
	"testing"

	"seawall/counters"
)

func TestTurnsKeepToTheAddressesThatWork(t *testing.T) {
	r := &Result{restUntil: make([]atomic.Int64, 3)}
	for _, text := range []string{"[2001:db8::1]:80", "192.0.2.1:80", "[::ffff:192.0.2.2]:80"} {
		r.Addrs = append(r.Addrs, netip.MustParseAddrPort(text))
	}
	now := counters.Instant(1)
	wantShares := func(when string, want [3]int) {
		t.Helper()
		var got [3]int
		for range 10 {
			got[r.Next(now).Index]++
		}
		if got != want {
			t.Errorf("%s: %v, want %v", when, got, want)
		}
	}
	wantShares("at first", [3]int{10, 0, 0})
	Choice{r, 0}.Failed(now)
	Choice{r, 1}.Connected()
	wantShares("without IPv6", [3]int{0, 5, 5})
	Choice{r, 2}.Failed(now)
	wantShares("after a failure", [3]int{0, 10, 0})
	if second := (Choice{r, 2}).ThenOthers()[1]; second.Index != 1 {
		t.Errorf("address %d is dialled before one that works", second.Index)
	}
	now = now.Add(rest)
	wantShares("after its rest", [3]int{0, 9, 1})
	Choice{r, 2}.Answered()
	wantShares("after its answer", [3]int{0, 5, 5})
}
