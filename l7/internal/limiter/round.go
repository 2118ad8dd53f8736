package limiter

import (
	"time"

	"seawall/counters"
)

const (
	leastTurnover = 3
	// doubt is how far the usual time of dear requests may be wrong, where quick ones show that there is no queue.
	doubt = 1.25
	// quickShare is the part of the typical time below which a request is quick.
	quickShare = 4
)

// round sums answers until half of the load has been turned over.
type round struct {
	opened counters.Instant
	// heldBack is set if a request found no seat.
	heldBack bool
	// These sums are weighted by the part of a seat that each request took.
	weight, expected, took, load float64

	// Quick requests among dear ones measure the upstream's queue far more exactly, as their own time hardly counts.
	// quickDelay is what they have lately met, and is believed for quickRounds more rounds.
	quickDelay  time.Duration
	quickRounds int
}

func (r *round) next(now counters.Instant) round {
	return round{opened: now, quickDelay: r.quickDelay, quickRounds: max(r.quickRounds-1, 0)}
}

func (r *round) addQuick(delay time.Duration) {
	if r.quickRounds == 0 {
		r.quickDelay = delay
	}
	r.quickDelay += time.Duration(gain * float64(delay-r.quickDelay))
	r.quickRounds = 2
}

func (r *round) add(load, weight float64, usual, took time.Duration) {
	// All quick kinds get the same allowance, so that nodes which have timed them differently still agree.
	expected := max(usual+tolerance, fullSeat)
	r.weight += weight
	r.expected += weight * float64(expected)
	r.took += weight * float64(min(took, outlier*expected))
	r.load += weight * float64(expected) * load
}

func (r *round) isComplete(load float64, now counters.Instant) bool {
	return r.weight >= max(load/2, leastTurnover) && now.Sub(r.opened) >= tolerance
}

func (r *round) typical() time.Duration { return time.Duration(r.expected / r.weight) }

func (r *round) meanLoad() float64 { return r.load / r.expected }

func (r *round) meanDelay() time.Duration {
	return time.Duration(max(r.slowdown()-1, 0)*float64(r.typical())) + tolerance
}

// slowdown is the time that answers took over their usual time. Dear requests always have a say, as quick ones may
// be served by other workers.
func (r *round) slowdown() float64 {
	ratio := r.took / r.expected
	if r.quickRounds == 0 {
		return ratio
	}
	return max(1+float64(r.quickDelay)/float64(r.typical()), ratio/doubt)
}
