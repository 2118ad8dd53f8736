package fair

import (
	"time"

	"seawall/counters"
)

const (
	// Sustained growth is a delay that has lasted growthTime and risen by growthStep growthSteps times.
	// A pause, after which delays fall, and a slower backend, whose delays stay level, are neither.
	growthTime  = 400 * time.Millisecond
	growthStep  = 50 * time.Millisecond
	growthSteps = 3
	// A surge cannot wait for that, as a tenfold flood queues a second of work in a tenth of one. It is
	// a delay with surgeFactor times the usual requests in flight, and surgeSize of those, while arrivals
	// or the work that they bring are also surgeFactor times what is usual.
	surgeFactor = 3
	surgeSize   = 48
	usualMemory = time.Minute
	// settleAfter is when a delay that does not grow is taken for the upstream's new pace.
	settleAfter = 10 * time.Second
)

// alarm tells an upstream that is falling behind from one that is merely slow.
type alarm struct {
	// The probe is the request that will be overdue soonest. Any later one that is prompt clears it.
	probeSent, probeDue counters.Instant
	// mark is the delay at the last of the rises since the probe fell due; 0 before the first window.
	mark  time.Duration
	rises int

	arrivals                     int
	arrivedWork                  time.Duration
	usualWork                    float64
	arrivalsSince                counters.Instant
	usualArrivals, usualInFlight float64
}

func promptWithin(fastest time.Duration) time.Duration { return fastest + fastest/4 + tolerance }

func (a *alarm) overdue(now counters.Instant) bool { return a.probeDue != 0 && now > a.probeDue }

func (a *alarm) unsettled(now counters.Instant) bool {
	return a.overdue(now) && now.Sub(a.probeDue) < settleAfter
}

func (a *alarm) clear() { a.probeDue, a.mark, a.rises = 0, 0, 0 }

func (a *alarm) watch(fastest time.Duration, now counters.Instant) {
	if due := now.Add(promptWithin(fastest)); fastest > 0 && (a.probeDue == 0 || due < a.probeDue) {
		a.probeSent, a.probeDue = now, due
	}
}

func (a *alarm) answered(sent counters.Instant, held, fastest time.Duration) {
	if held <= promptWithin(fastest) && sent >= a.probeSent {
		a.clear()
	}
}

// countArrival follows a rise in what is usual within about a second, so that steady traffic is never
// a surge, and a fall slowly.
func (a *alarm) countArrival(cost time.Duration, inFlight int, learn bool, now counters.Instant) (newWindow bool) {
	if inFlight == 0 {
		a.clear()
	}
	elapsed := now.Sub(a.arrivalsSince)
	a.arrivedWork += min(cost, window)
	if a.arrivals++; elapsed < window {
		return false
	}
	follow := func(usual *float64, seen float64) {
		memory := usualMemory
		if seen > *usual {
			memory = time.Second
		}
		*usual += (seen - *usual) * min(float64(elapsed)/float64(memory), 1)
	}
	if learn {
		follow(&a.usualArrivals, float64(a.arrivals)/elapsed.Seconds())
		follow(&a.usualWork, float64(a.arrivedWork)/elapsed.Seconds())
		follow(&a.usualInFlight, float64(inFlight))
	}
	a.arrivals, a.arrivedWork, a.arrivalsSince = 0, 0, now
	return true
}

func (a *alarm) surging(inFlight int, now counters.Instant) bool {
	usual := surgeFactor * now.Sub(a.arrivalsSince).Seconds()
	return inFlight > surgeSize && a.overdue(now) && a.arrivals >= surgeSize/4 && float64(inFlight) > surgeFactor*a.usualInFlight &&
		(float64(a.arrivals) > usual*a.usualArrivals || float64(a.arrivedWork) > usual*a.usualWork)
}

// growing takes the least delay of each window.
func (a *alarm) growing(delay time.Duration, now counters.Instant) bool {
	switch {
	case !a.overdue(now):
	case a.mark == 0 || delay < a.mark-2*growthStep:
		a.mark, a.rises = max(delay, 1), 0
	case delay >= a.mark+growthStep:
		a.mark = delay
		a.rises++
		return a.rises >= growthSteps && now.Sub(a.probeDue) >= growthTime
	}
	return false
}
