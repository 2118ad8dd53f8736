package netedge

import (
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"seawall/counters"
)

func TestQuittersAgreeWithAMap(t *testing.T) {
	q, quitAt, random, now := new(quitters), map[counters.Key]counters.Instant{}, rand.New(rand.NewPCG(1, 2)), counters.Instant(1e18)
	for range 20_000 {
		now = now.Add(time.Duration(random.Int64N(int64(4 * time.Second))))
		address := counters.AddrKey(netip.AddrFrom4([4]byte{203, 0, 113, byte(random.IntN(40))}), 64)
		at, quit := quitAt[address]
		if has, age := q.has(address, now), now.Sub(at); has && (!quit || age > 2*quittersFor) || !has && quit && age < quittersFor {
			t.Fatalf("%v quit: %v, %v ago; remembered: %v", address, quit, age, has)
		}
		delete(quitAt, address)
		if quit = random.IntN(2) == 0; quit {
			quitAt[address] = now
		}
		q.note(address, quit, now)
	}
}
