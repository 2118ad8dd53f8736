package limiter

import (
	"time"

	"seawall/counters"
	"seawall/l7/internal/chain"
)

// Auto in place of a number of seats finds one.
const Auto = -1

const (
	// tolerance is a delay too short to mean anything: a busy host adds as much by itself.
	tolerance = 25 * time.Millisecond
	// A request that usually takes less than fullSeat takes that part of a seat, down to leastWeight.
	fullSeat    = 2 * tolerance
	leastWeight = 1.0 / 16
	// A request that is passed by one sent passedBy later is probably waiting rather than working.
	passedBy = 500 * time.Millisecond
	// Any request stops counting once it has taken hungAfter more than outlier times its usual time.
	hungAfter = 3 * time.Second
)

// Request is what the limiter knows of a request.
type Request struct {
	// Kind is shared by requests that probably cost the same.
	Kind uint64
	// Navigation is set for a page that a browser will show, which is never a long poll.
	Navigation bool
}

// Seat is a request at the upstream.
type Seat struct {
	request Request
	since   counters.Instant
	usual   time.Duration
	// weight is its part in the load; 0 once it is taken to be waiting.
	weight float64
	// load is the limiter's when it was sent, itself included.
	load float64
	// light is set if that load was too low for a queue at the upstream.
	light, inCrowd, overdue bool
	link                    chain.Link[*Seat]
}

// Since returns when the request was sent.
func (s *Seat) Since() counters.Instant { return s.since }

// Limiter is ready once it has had SetSeats.
type Limiter struct {
	// fixed is 0 under Auto.
	fixed, taken int
	kinds        kinds
	capacity

	// working holds the seats that have weight. load sums that, and work sums weight times usual time.
	working    chain.List[*Seat]
	load, work float64
	// idle counts the other seats, and idleAllowed is how many may be taken as such from the start.
	idle, idleAllowed int

	// lastAnswer is when one last came, or the upstream last had nothing to do.
	// newestAnswered is when the most recently sent of the answered requests was sent.
	lastAnswer, newestAnswered counters.Instant
	reviewed                   counters.Instant
	// overdue is the time that working seats had taken beyond their usual at the last review, times their weight.
	overdue, hidden float64
	overloaded      bool
}

// SetSeats sets a positive number of seats, or Auto. What the limiter has learned stays.
func (l *Limiter) SetSeats(seats int) {
	l.fixed = max(seats, 0)
	l.proven = max(l.proven, firstLoad)
}

// Cost returns the upstream time that a request is expected to take.
func (l *Limiter) Cost(r *Request, now counters.Instant) time.Duration {
	usual, known := l.kinds.usual(r)
	if !known && l.newestAnswered == 0 {
		return max(usual, l.Silence(now))
	}
	return usual
}

// Familiar reports whether a kind was often served in calm times.
func (l *Limiter) Familiar(kind uint64) bool {
	cell := l.kinds.find(kind)
	return cell != nil && cell.calmAnswers >= familiarAfter
}

// HasRoom reports whether another request may be sent. A crowd gets only what keeps the upstream busy. Others may
// go further, so that they seldom wait and an estimate that is too low does them no harm. Quick ones share a seat beyond that.
func (l *Limiter) HasRoom(cost time.Duration, forCrowd bool, now counters.Instant) bool {
	if l.fixed > 0 {
		return l.taken < l.fixed
	}
	limit := l.limit(forCrowd, l.Typical(), now)
	if !forCrowd && l.IsQuick(cost) {
		limit = limit*leastGrowth + 2
	}
	if l.load+l.hidden < limit {
		return true
	}
	l.round.heldBack = true
	return false
}

// IsQuick reports whether a cost is small beside that of the requests which make up the load.
func (l *Limiter) IsQuick(cost time.Duration) bool {
	return cost < fullSeat && cost < l.Typical()/quickShare
}

// NeedsNoSeat reports whether a request may be sent as one that only waits.
func (l *Limiter) NeedsNoSeat(r *Request) bool {
	return l.fixed == 0 && l.idle < l.idleAllowed && l.kinds.waits(r)
}

// Take seats a request.
func (l *Limiter) Take(s *Seat, r *Request, inCrowd bool, now counters.Instant) {
	*s = Seat{request: *r, since: now, inCrowd: inCrowd, link: chain.Link[*Seat]{Item: s}}
	usual, known := l.kinds.usual(r)
	s.usual = usual
	l.taken++
	if !inCrowd && l.NeedsNoSeat(r) {
		l.idle++
		s.light = true
		return
	}
	if l.working.Oldest() == nil {
		l.lastAnswer = now
	}
	l.working.Add(&s.link)
	l.setWeight(s, min(max(float64(s.usual)/float64(fullSeat), leastWeight), 1))
	s.load, s.light = l.load, l.fixed > 0 || !known && l.newestAnswered == 0 || l.isLight(l.load+l.hidden)
}

// Release gives a seat back. Answered says that it was held until the upstream's reply.
func (l *Limiter) Release(s *Seat, answered bool, now counters.Instant) {
	weight := s.weight
	if weight > 0 {
		l.stopCounting(s)
	}
	l.taken--
	l.idle--
	if !answered {
		return
	}
	took := max(now.Sub(s.since), minCost)
	if s.light || weight == 0 && l.kinds.waits(&s.request) {
		l.kinds.learn(&s.request, took, !l.overloaded)
	} else {
		l.kinds.bound(&s.request, took)
	}
	if weight == 0 {
		return
	}
	l.lastAnswer, l.newestAnswered = now, max(l.newestAnswered, s.since)
	usual, _ := l.kinds.usual(&s.request)
	l.round.add(s.load, weight, usual, took, l.Typical())
	if !l.round.isComplete(l.load, now) {
		return
	}
	if prompt := l.closeRound(l.overloaded, now); prompt && !l.overloaded {
		l.idleAllowed = max(l.idleAllowed, 2*l.idle)
	}
}

func (l *Limiter) setWeight(s *Seat, weight float64) {
	l.load += weight - s.weight
	l.work += (weight - s.weight) * float64(s.usual)
	s.weight = weight
}

func (l *Limiter) stopCounting(s *Seat) {
	if s.overdue {
		l.hidden -= 1 - s.weight
	}
	l.setWeight(s, 0)
	l.working.Remove(&s.link)
	l.idle++
	if l.working.Oldest() == nil {
		l.load, l.work, l.overdue, l.hidden = 0, 0, 0, 0 // rounding errors end here
	}
}

// Review looks at the requests that are taking long. It is cheap to call often.
func (l *Limiter) Review(overloaded bool, now counters.Instant) {
	l.overloaded = overloaded
	if now.Sub(l.reviewed) < tolerance {
		return
	}
	l.reviewed, l.overdue, l.hidden = now, 0, 0
	for link := l.working.Oldest(); link != nil; {
		s := link.Item
		link = link.Newer()
		s.overdue = false
		age, passed := now.Sub(s.since), l.newestAnswered.Sub(s.since)
		switch {
		case max(passed, min(age, l.Silence(now))) > outlier*s.usual+hungAfter:
			l.stopCounting(s)
		case !s.request.Navigation && !s.inCrowd && l.isWaiting(s, passed):
			l.stopCounting(s)
		case age > s.usual+2*(tolerance+l.delay):
			// It is dearer than its kind, and must not hide in a part of a seat.
			l.hidden += 1 - s.weight
			s.overdue = true
			l.overdue += float64(age - s.usual)
		}
	}
}

// isWaiting also marks the request's kind, so that the next of that kind needs no seat.
func (l *Limiter) isWaiting(s *Seat, passed time.Duration) bool {
	switch {
	case passed < passedBy:
		return false
	case l.kinds.waits(&s.request):
		return true
	case passed < passedBy+s.usual:
		return false
	}
	if cell := l.kinds.claim(s.request.Kind); cell != nil && !l.overloaded {
		cell.outwaits = true
	}
	return true
}

// Typical returns the time of the requests that make up the load.
func (l *Limiter) Typical() time.Duration {
	switch {
	case l.newestAnswered == 0:
		return 2 * time.Second
	case l.load < leastWeight/2:
		return unknownCost
	}
	return time.Duration((l.work + l.overdue) / (l.load + l.hidden))
}

// Silence returns for how long the upstream has had work and answered nothing.
func (l *Limiter) Silence(now counters.Instant) time.Duration {
	if l.working.Oldest() == nil {
		return 0
	}
	return now.Sub(l.lastAnswer)
}

// Breadth returns how many seconds of work the upstream is known to do in a second.
func (l *Limiter) Breadth() float64 {
	if l.fixed > 0 {
		return float64(l.fixed)
	}
	return max(l.proven, l.pace)
}

// Settled reports whether more seats would bring no more answers.
func (l *Limiter) Settled() bool { return l.fixed > 0 || l.saturated }

// Seats returns how many requests like those now at the upstream it may have, and how many it has.
func (l *Limiter) Seats(now counters.Instant) (seats, taken int) {
	if l.fixed > 0 {
		return l.fixed, l.taken
	}
	free := max(l.limit(l.overloaded, l.Typical(), now)-l.load, 0)
	return l.taken + int(free), l.taken
}

// Delay returns the time that requests have lately spent in the upstream's own queue.
func (l *Limiter) Delay() time.Duration { return l.delay }
