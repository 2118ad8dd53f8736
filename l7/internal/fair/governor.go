package fair

import (
	"time"

	"seawall/counters"
)

const (
	// autoFloor is the number of requests that are never held back.
	autoFloor = 4

	window = 100 * time.Millisecond
	// windowSamples is the fewest answers on which a window closes.
	windowSamples = 4
	// tolerance is the delay that the upstream's own queue may add; keeping that much keeps it busy.
	tolerance = 50 * time.Millisecond
	headroom  = 1.25

	// lapseAfter is when a request that later ones have overtaken is taken for a long poll, and no longer counted.
	lapseAfter = 500 * time.Millisecond
	// rebaseAfter is how long a delay must outlast the fewest seats to be taken for the upstream's nature.
	rebaseAfter = time.Second
)

// governor stands in for a number of seats. It holds nothing back until its alarm goes off. Then, by
// Little's law, it allows what the upstream works on and a short queue's worth more. It counts usual
// cost rather than requests: a number that suits cheap pages would queue seconds of dear searches.
type governor struct {
	alarm
	limit    time.Duration // of work in flight; 0 while nothing is held back
	inFlight time.Duration
	neededAt counters.Instant
	// natural is delay that the fewest seats did not remove; floorSince is when it began to show.
	natural    time.Duration
	floorSince counters.Instant
	// overtaken is when the most recently sent of the answered requests was sent.
	overtaken counters.Instant

	// The window of answers. work and weightedTime sum their weights, and weight times time held.
	opened             counters.Instant
	answers, judged    int
	work, weightedTime float64
	leastDelay         time.Duration
}

func (a *governor) hasRoom(taken int) bool {
	return a.limit == 0 || a.inFlight < a.limit || taken < autoFloor
}

func (a *governor) congested(now counters.Instant) bool { return a.limit != 0 || a.unsettled(now) }

func (a *governor) arrive(g *Gate, cost time.Duration, now counters.Instant) {
	newWindow := a.countArrival(cost, g.taken, a.limit == 0, now)
	switch {
	case a.limit == 0 && a.surging(g.taken, now):
		a.engage(now)
	case a.limit != 0 && newWindow:
		a.review(g, now)
	}
}

func (a *governor) engage(now counters.Instant) {
	a.limit, a.neededAt, a.natural, a.floorSince = max(a.inFlight, 1), now, 0, 0
}

func (a *governor) dispatch(t *Ticket, fastest time.Duration, now counters.Instant) {
	if t.weight = t.cost; fastest == 0 {
		t.weight = min(t.cost, window) // the time of an erratic kind is mostly waiting, not work
	}
	a.inFlight += t.weight
	a.watch(fastest, now)
}

func (a *governor) depart(t *Ticket) {
	a.inFlight -= t.weight
	t.weight = 0
}

// review lets go once nothing has had to wait for a while, and stops counting long polls.
func (a *governor) review(g *Gate, now counters.Instant) {
	if g.waiting > 0 || now < g.overloadUntil {
		a.neededAt = now
	}
	if now.Sub(a.neededAt) > overloadAfter {
		a.limit = 0
		return
	}
	for t := g.seated.oldest; t != nil && a.overtaken.Sub(t.seatedAt) > lapseAfter; t = t.newer {
		if a.overtaken.Sub(t.seatedAt) > 2*t.weight {
			a.depart(t)
		}
	}
}

func (a *governor) complete(g *Gate, t *Ticket, held time.Duration, now counters.Instant) {
	if t.weight == 0 {
		return
	}
	if a.answers == 0 && now.Sub(a.opened) > time.Second {
		a.opened = now
	}
	a.answers++
	a.work += float64(t.weight)
	a.weightedTime += float64(t.weight) * float64(held)
	if fastest := g.costs.fastest(t.Kind); fastest > 0 {
		a.overtaken = max(a.overtaken, t.seatedAt)
		a.answered(t.seatedAt, held, fastest)
		// The least delay of a window is the queue's: if any request came straight through, there is none.
		if delay := max(held-fastest, 0); a.judged == 0 || delay < a.leastDelay {
			a.leastDelay = delay
		}
		a.judged++
	}
	if elapsed := now.Sub(a.opened); elapsed >= window && a.answers >= windowSamples {
		if a.limit != 0 {
			a.adjust(g.taken, elapsed, now)
		} else if a.judged > 0 && a.growing(a.leastDelay, now) && g.taken > autoFloor {
			a.engage(now)
		}
		a.opened, a.answers, a.judged, a.work, a.weightedTime = now, 0, 0, 0, 0
	}
}

func (a *governor) adjust(taken int, elapsed time.Duration, now counters.Instant) {
	queueing := time.Duration(0)
	if a.judged > 0 {
		queueing = max(a.leastDelay-a.natural, 0)
	}
	wanted := time.Duration(headroom * (a.weightedTime + a.work*float64(tolerance-queueing)) / float64(elapsed))
	if queueing < tolerance/2 {
		wanted = max(wanted, a.limit) // few answers then mean few requests, not a slow upstream
	}
	a.limit = max((a.limit+wanted)/2, 1)
	switch {
	case taken > autoFloor+1 || queueing <= tolerance:
		a.floorSince = 0
	case a.floorSince == 0:
		a.floorSince = now
	case now.Sub(a.floorSince) >= rebaseAfter:
		a.natural, a.floorSince = a.leastDelay, 0
	}
}
