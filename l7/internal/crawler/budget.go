package crawler

import (
	"hash/maphash"
	"net/netip"
	"time"

	"seawall/counters"
)

// lane is how likely a claim is to be true. Each has a budget of look-ups that the lower ones cannot spend.
type lane int

const (
	firstVisit lane = iota
	secondVisit
	frequentVisitor
	// neighbour is for a network that holds a verified address.
	neighbour
	lanes
)

// The budget of each lane.
const (
	lookupInterval = time.Second / 5
	lookupBurst    = 16
	lookupsAtOnce  = 16
)

type budget [lanes]struct {
	// full is when the lane's bucket will have refilled.
	full    counters.Instant
	running int
}

// take spends from the best lane, or else from a lower one. The caller gives the lane back with release.
func (b *budget) take(best lane, now counters.Instant) (lane, bool) {
	for l := best; l >= firstVisit; l-- {
		full := max(b[l].full, now).Add(lookupInterval)
		if b[l].running < lookupsAtOnce && full.Sub(now) <= lookupBurst*lookupInterval {
			b[l].full = full
			b[l].running++
			return l, true
		}
	}
	return 0, false
}

func (b *budget) release(l lane) { b[l].running-- }

const (
	// visitSlots take 1.5 MiB. Under 8,000 fresh addresses a second, a single visit is remembered for 16 s on average.
	visitSlots = 1 << 17
	// visitGap keeps a page's assets, and a request that asks again while Pending, from counting as visits.
	visitGap       = MaxPending
	frequentVisits = 4
)

// visitCounts notices the addresses that come again. A newcomer to a taken slot wears its count down, and
// takes it only at zero.
type visitCounts struct {
	seed  maphash.Seed
	slots []visitSlot
}

type visitSlot struct {
	tag, second uint32
	count       uint8
}

func (c *visitCounts) note(addr netip.Addr, now counters.Instant) lane {
	if c.slots == nil {
		c.seed, c.slots = maphash.MakeSeed(), make([]visitSlot, visitSlots)
	}
	hash := maphash.Comparable(c.seed, addr.As16())
	slot, tag, second := &c.slots[hash%visitSlots], uint32(hash>>32), uint32(time.Duration(now)/time.Second)
	switch {
	case slot.tag != tag && slot.count > 1:
		slot.count--
		return firstVisit
	case slot.tag != tag:
		*slot = visitSlot{tag, second, 1}
	case second > slot.second+uint32(visitGap/time.Second):
		slot.second, slot.count = second, min(slot.count+1, frequentVisits)
	}
	switch slot.count {
	case 1:
		return firstVisit
	case frequentVisits:
		return frequentVisitor
	}
	return secondVisit
}
