package gate

import (
	"math"
	"time"

	"seawall/counters"
	"seawall/l7/internal/limiter"
)

const (
	// calmAfter is how long an overload lasts beyond the last sign of it.
	calmAfter = 10 * time.Second
	// longestFreeze bounds how long an overload keeps new history from counting, as a fleet may stay for weeks.
	longestFreeze = time.Hour
)

// pressure tells an overload from a queue that will pass. Its amounts are upstream time.
type pressure struct {
	waiting int
	backlog time.Duration
	// excused is the part of the backlog that a pause of the upstream explains.
	excused time.Duration
	// turnedAway is what has left without a seat, as it stood at turnedAwayAt.
	turnedAway   time.Duration
	turnedAwayAt counters.Instant
	// growing is set while the queue is more than chance and pauses make.
	growing bool

	// queueSince is when the queue last stopped being empty.
	queueSince counters.Instant
	// An overload began at since and lasts until until.
	since, until counters.Instant
}

func (p *pressure) overloaded(now counters.Instant) bool { return now < p.until }

func (p *pressure) contended(now counters.Instant) bool { return p.growing || p.overloaded(now) }

func (p *pressure) degree(now counters.Instant) limiter.Pressure {
	switch {
	case p.overloaded(now):
		return limiter.Overloaded
	case p.growing:
		return limiter.Contended
	}
	return limiter.Calm
}

// horizon is the time from which history does not count.
func (p *pressure) horizon(now counters.Instant) counters.Instant {
	if p.overloaded(now) {
		return max(p.since, now.Add(-longestFreeze))
	}
	return now
}

func (p *pressure) join(cost time.Duration, now counters.Instant) {
	if p.waiting == 0 {
		p.queueSince = now
	}
	p.waiting++
	p.backlog += cost
}

func (p *pressure) leave(cost time.Duration) {
	p.waiting--
	p.backlog -= cost
	p.excused = min(p.excused, p.backlog)
}

func (p *pressure) turnAway(cost time.Duration, now counters.Instant) {
	p.turnedAway, p.turnedAwayAt = p.lately(now)+cost, now
}

func (p *pressure) lately(now counters.Instant) time.Duration {
	if p.turnedAway == 0 {
		return 0
	}
	return time.Duration(float64(p.turnedAway) * math.Exp2(-float64(now.Sub(p.turnedAwayAt))/float64(demandHalfLife)))
}

// assess begins or prolongs an overload: more has been asked for in vain than the upstream can do in half a client's
// patience and two typical answers, and more seats would not help, or not in time.
func (g *Gate) assess(now counters.Instant) {
	p := &g.pressure
	var typical, stood time.Duration
	if p.waiting > 0 {
		typical, stood = p.backlog/time.Duration(p.waiting), now.Sub(p.queueSince)
	}
	pause := min(g.limiter.Silence(now), calmAfter)
	p.excused = max(p.excused, min(g.timesBreadth(pause), p.backlog))
	if g.limiter.Outwaited() {
		p.excused = 0
	}
	excess := p.backlog - p.excused + p.lately(now)
	bearable := g.timesBreadth(min(g.patience(), usualPatience)/2 + 2*typical)
	p.growing = excess > bearable/4

	late := excess > bearable && (g.limiter.Settled() || p.overloaded(now) || max(stood, pause) > usualPatience/2+typical)
	if !g.settings.Shield && g.settings.Seats > 0 && stood >= time.Second {
		late = true // the operator has said what the upstream can take
	}
	if !late {
		return
	}
	if !p.overloaded(now) {
		p.since = now.Add(-stood)
	}
	p.until = now.Add(calmAfter)
}
