package recent

import (
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"seawall/counters"
)

func TestSetAgreesWithAMap(t *testing.T) {
	q, addedAt, random, now := make(Set, 1<<16), map[counters.Key]counters.Instant{}, rand.New(rand.NewPCG(1, 2)), counters.Instant(1e18)
	for range 20_000 {
		now = now.Add(time.Duration(random.Int64N(int64(4 * time.Second))))
		address := counters.AddrKey(netip.AddrFrom4([4]byte{203, 0, 113, byte(random.IntN(40))}), 64)
		at, added := addedAt[address]
		if has, age := q.Has(address.Hash(), 90*time.Second, now), now.Sub(at); has && (!added || age > 2*time.Minute) || !has && added && age < time.Minute {
			t.Fatalf("%v added: %v, %v ago; remembered: %v", address, added, age, has)
		}
		delete(addedAt, address)
		if added = random.IntN(2) == 0; added {
			addedAt[address] = now
			q.Add(address.Hash(), now)
		} else {
			q.Remove(address.Hash())
		}
	}
}
