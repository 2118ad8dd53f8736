package limiter

import (
	"cmp"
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

// Pressure is how the queue before the limiter stands.
type Pressure uint8

// The degrees of pressure.
const (
	Calm Pressure = iota
	// Contended is a queue that is longer than chance and pauses make it.
	Contended
	Overloaded
)

// Purpose is what a request seems to be for. It stands in for a kind that has not been timed yet.
type Purpose uint8

// The purposes. Only one of no known purpose may be a long poll.
const (
	Other Purpose = iota
	Page
	Asset
	purposes
)

// Request is what the limiter knows of a request.
type Request struct {
	// Kind is shared by requests that probably cost the same.
	Kind    uint64
	Purpose Purpose
	// InCrowd is set for one of very many that are alike.
	InCrowd bool
}

// Seat is a request at the upstream.
type Seat struct {
	// Lag is the part of its time that was lost on our side.
	Lag time.Duration

	request Request
	since   counters.Instant
	usual   time.Duration
	// leftAt is when its client left, if the seat was held beyond that.
	leftAt counters.Instant
	// weight is its part in the load; 0 once it is taken to be waiting.
	weight float64
	// load is the limiter's when it was sent, itself included.
	load float64
	// light is set if that load was too low for a queue at the upstream.
	light bool
	// waits is set if its kind mostly waits at the upstream, and overdue once it has taken far longer than its kind.
	waits, overdue bool
	link           chain.Link[*Seat]
}

// Since returns when the request was sent.
func (s *Seat) Since() counters.Instant { return s.since }

// Begin notes that the request is sent only now.
func (s *Seat) Begin(now counters.Instant) { s.since = now }

// Took returns the request's time at the upstream, if it ends now.
func (s *Seat) Took(now counters.Instant) time.Duration { return max(now.Sub(s.since)-s.Lag, 0) }

func (s *Seat) mayBeLongPoll() bool { return s.request.Purpose == Other && !s.request.InCrowd }

// Limiter is ready once it has had SetSeats.
type Limiter struct {
	// fixed is 0 under Auto.
	fixed, taken int
	pressure     Pressure
	kinds        kinds
	pace         pace
	capacity

	// working holds the seats that have weight. load sums that, and work sums weight times usual time.
	working    chain.List[*Seat]
	load, work float64
	// Overdue seats count as whole ones, which adds hidden to the load. overrun is their time beyond the usual.
	hidden, overrun float64
	// idle counts the seats without weight, and idleAllowed is how many may be such from the start.
	idle, idleAllowed int

	// lastAnswer is when one last came, or the upstream last had nothing to do.
	// newestAnswered is when the most recently sent of the answered requests was sent.
	lastAnswer, newestAnswered, reviewed counters.Instant
}

// SetSeats sets a positive number of seats, or Auto. What the limiter has learned stays.
//
// Auto starts low, to survive a start in the middle of a flood on several nodes. A lenient one starts higher and bears
// more delay, for a caller that refuses whatever has waited for a fixed time.
func (l *Limiter) SetSeats(seats int, lenient bool) {
	l.fixed, l.least, l.pace.lenient = max(seats, 0), 2, lenient
	if lenient {
		l.least = 4
	}
	l.proven, l.usualLoad = max(l.proven, l.least), max(l.usualLoad, l.least)
}

// Cost returns the upstream time that a request is expected to take.
func (l *Limiter) Cost(r *Request, now counters.Instant) time.Duration {
	usual, known := l.expected(r)
	switch {
	case !known && l.newestAnswered == 0:
		return max(usual, min(l.Silence(now), hungAfter))
	case l.fixed == 0 && l.kinds.waits(r):
		return min(usual, passedBy)
	}
	return usual
}

// expected gives a page that has not been timed a whole seat while the upstream is far behind. Its usual time is then
// a guess from other pages, which may be far quicker.
func (l *Limiter) expected(r *Request) (usual time.Duration, known bool) {
	usual, known = l.kinds.usual(r)
	if r.Purpose == Page && l.pace.isFarBehind() && l.kinds.isUntimed(r.Kind) {
		usual = max(usual, fullSeat)
	}
	return usual, known
}

// CostUnanswered returns the time to assume for a request whose client has left. Calling it an asset earns nothing
// until its kind has been timed, or a client could pass any number of dear pages through one seat by hanging up.
func (l *Limiter) CostUnanswered(r *Request) time.Duration {
	usual, _ := l.kinds.usual(r)
	if r.Purpose == Asset && l.kinds.isUntimed(r.Kind) {
		return max(usual, l.kinds.others[Page].usual, l.kinds.others[Other].usual, unknownCost)
	}
	return usual
}

// Left notes that the client has left, and returns the time that the upstream's own queue adds to the request.
func (l *Limiter) Left(s *Seat, now counters.Instant) (queued time.Duration) {
	s.leftAt = cmp.Or(s.leftAt, now)
	if l.fixed > 0 {
		return 0
	}
	return max(l.pace.lateness, 0)
}

// Familiar reports whether a kind was often served in calm times.
func (l *Limiter) Familiar(kind uint64) bool {
	cell := l.kinds.find(kind)
	return cell != nil && cell.calmAnswers >= familiarAfter
}

// HasRoom reports whether a request may be sent. A crowd gets only what keeps the upstream busy. Others may go further,
// so that they seldom wait and an estimate that is too low does them no harm, and quick ones further still.
func (l *Limiter) HasRoom(r *Request, now counters.Instant) bool {
	if l.fixed > 0 {
		return l.taken < l.fixed
	}
	load := l.load + l.hidden
	if !r.InCrowd && load < l.proven*leastGrowth {
		return true // the limit is never lower
	}
	limit := l.limit(r.InCrowd, l.Typical(), now)
	switch {
	case load < limit:
		return true
	case r.InCrowd:
	case l.NeedsNoSeat(r), l.pressure == Calm && l.pace.allows(l.meanUsual(), now):
		return true
	case load < 2*limit+2 && (!l.saturated || l.pressure != Calm) && l.IsQuick(l.Cost(r, now)):
		return true
	case load < limit+2 && l.isWorthTrying(r):
		return true
	}
	l.round.heldBack = true
	return false
}

// isWorthTrying reports whether a request may turn out to be quick, and is the only one of its kind to find that out.
// Long polls that come first after a start would otherwise take every seat.
func (l *Limiter) isWorthTrying(r *Request) bool {
	if cell := l.kinds.find(r.Kind); cell != nil && cell.answers > 0 || l.pressure == Overloaded {
		return false
	}
	var mayWait float64
	for link := l.working.Oldest(); link != nil; link = link.Newer() {
		s := link.Item
		if s.request.Kind == r.Kind {
			return false
		}
		if s.request.Purpose == Other {
			mayWait += s.weight
		}
	}
	return mayWait > l.load/2
}

// IsQuick reports whether a cost is small beside that of the requests which make up the load.
func (l *Limiter) IsQuick(cost time.Duration) bool {
	return cost < fullSeat && cost < l.Typical()/quickShare
}

// NeedsNoSeat reports whether a request may be sent as one that only waits.
func (l *Limiter) NeedsNoSeat(r *Request) bool {
	return l.fixed == 0 && !r.InCrowd && l.idle < l.idleAllowed && l.kinds.waits(r)
}

// Take seats a request.
func (l *Limiter) Take(s *Seat, r *Request, now counters.Instant) {
	*s = Seat{request: *r, since: now, waits: l.fixed == 0 && l.kinds.waits(r), link: chain.Link[*Seat]{Item: s}}
	l.taken++
	if l.NeedsNoSeat(r) {
		l.idle++
		return
	}
	if l.working.Oldest() == nil {
		l.lastAnswer = now
	}
	usual, known := l.expected(r)
	s.usual = usual
	if s.waits {
		s.usual = min(usual, passedBy)
	} else {
		l.pace.send(usual, max(l.meanUsual(), usual/outlier), now)
	}
	s.weight = min(max(float64(s.usual)/float64(fullSeat), leastWeight), 1)
	l.working.Add(&s.link)
	l.load += s.weight
	l.work += s.weight * float64(s.usual)
	s.load = l.load
	crowding := l.load + l.hidden
	if s.weight < 1 {
		crowding = float64(l.taken - l.idle) // a queue too short to count as delay would still multiply its time
	}
	s.light = l.fixed > 0 || !known && l.newestAnswered == 0 || l.isLight(crowding, now)
}

// Release gives a seat back. Answered says that it was held until the upstream's reply.
func (l *Limiter) Release(s *Seat, answered bool, now counters.Instant) {
	weight, typical, meanUsual := s.weight, l.Typical(), l.meanUsual()
	if weight > 0 {
		l.stopCounting(s)
	}
	l.taken--
	l.idle--
	if !s.waits {
		l.pace.unanswered -= s.usual
	}
	took := max(s.Took(cmp.Or(s.leftAt, now)), minCost)
	if !answered {
		// Once the upstream's queue is longer than clients wait, their leaving is all that shows it.
		if weight > 0 && !s.mayBeLongPoll() && took > l.CostUnanswered(&s.request)*3/2+risk/2 {
			usual, _ := l.kinds.usual(&s.request)
			l.pace.noteLateness(usual, took)
			l.pace.abandoned += usual
			l.judge(s, weight, usual, took, typical, now)
		}
		return
	}
	waits := s.waits || l.fixed == 0 && l.kinds.waits(&s.request)
	// An answer is judged by what was known before it, or a flood of new kinds would hide its own delay.
	usual, known := l.kinds.usual(&s.request)
	l.learn(s, took, waits)
	if waits {
		return
	}
	if !known && s.light {
		usual, _ = l.kinds.usual(&s.request)
	}
	l.pace.answer(usual, took, meanUsual, now)
	l.lastAnswer, l.newestAnswered = now, max(l.newestAnswered, s.since)
	if weight > 0 {
		l.judge(s, weight, usual, took, typical, now)
	}
}

func (l *Limiter) learn(s *Seat, took time.Duration, waits bool) {
	r, calm := &s.request, l.pressure == Calm
	// An asset that is slow under pressure has more likely met a queue, unless even the fewest seats have not helped.
	doubtful := r.Purpose == Asset && !calm && l.fixed == 0 && l.proven > 1 && took > s.usual
	// No queue makes an answer quicker, so one that is far quicker than was thought counts at any load.
	quicker := r.Purpose != Page && took < s.usual/2
	switch {
	case waits:
		l.kinds.learn(r, took, calm)
	case s.light && !doubtful, quicker && l.kinds.isUntimed(r.Kind):
		l.kinds.learnOthers(r, took)
		l.kinds.learn(r, took, calm)
	case !doubtful && l.seemsToKeepUp() && l.kinds.isNew(r.Kind):
		l.kinds.learn(r, took, calm)
	}
}

func (l *Limiter) seemsToKeepUp() bool {
	if l.round.quickRounds > 0 {
		return l.round.quickDelay < tolerance && l.pressure != Overloaded
	}
	return l.pressure == Calm && !l.saturated && !l.round.heldBack && l.pace.lateness < tolerance
}

func (l *Limiter) judge(s *Seat, weight float64, usual, took, typical time.Duration, now counters.Instant) {
	if usual+tolerance < typical/quickShare && (s.request.Purpose == Asset || !l.kinds.isNew(s.request.Kind)) {
		l.round.addQuick(min(max(took-usual-tolerance, 0), outlier*typical))
	}
	l.round.add(s.load, weight, usual, took)
	prompt := false
	switch {
	case l.round.isComplete(l.load, now):
		prompt = l.closeRound(l.pressure != Calm, l.pace.isFarBehind(), now)
	case l.round.heldBack && !l.saturated && (l.pressure != Overloaded || !l.wasSaturated) && took < fullSeat && took < typical/quickShare:
		// It came straight through, so there is no need to wait for the dear ones to show that the upstream has room.
		prompt, l.proven = true, max(l.proven, s.load)
	}
	if prompt && l.pace.lateness < risk/2 {
		l.pace.pause, l.pace.abandoned = 0, 0
	}
	if prompt && l.pressure != Overloaded {
		l.idleAllowed = max(l.idleAllowed-1, 2*l.idle)
	}
}

func (l *Limiter) stopCounting(s *Seat) {
	if s.overdue {
		l.hidden -= 1 - s.weight
	}
	l.load -= s.weight
	l.work -= s.weight * float64(s.usual)
	s.weight = 0
	l.working.Remove(&s.link)
	l.idle++
	if l.working.Oldest() == nil {
		l.load, l.work, l.hidden, l.overrun = 0, 0, 0, 0 // rounding errors end here
	}
}

// Review looks at the requests that are taking long. It is cheap to call often.
func (l *Limiter) Review(pressure Pressure, now counters.Instant) {
	l.pressure = pressure
	if now.Sub(l.reviewed) < tolerance {
		return
	}
	l.reviewed, l.hidden, l.overrun = now, 0, 0
	usualGap := time.Duration(float64(l.meanUsual()) / max(l.pace.best, 1))
	l.pace.pause = max(l.pace.pause, min(l.Silence(now)-2*usualGap, longestPause))
	for link := l.working.Oldest(); link != nil; {
		s := link.Item
		link, s.overdue = link.Newer(), false
		age, passed := now.Sub(s.since), l.newestAnswered.Sub(s.since)
		switch {
		case max(passed, min(age, l.Silence(now))) > outlier*s.usual+hungAfter, l.isWaiting(s, passed):
			l.stopCounting(s)
		case age > s.usual+2*l.delay+fullSeat:
			// It is dearer than its kind, and must not hide in a part of a seat.
			s.overdue = true
			l.hidden += 1 - s.weight
			l.overrun += float64(age - s.usual)
			if s.light && s.request.Purpose == Page { // any other may be a long poll
				l.kinds.takesAtLeast(s.request.Kind, age)
			}
		}
	}
}

// isWaiting also marks the request's kind, so that the next of that kind needs no seat.
func (l *Limiter) isWaiting(s *Seat, passed time.Duration) bool {
	switch {
	case !s.mayBeLongPoll() || passed < passedBy:
		return false
	case l.kinds.waits(&s.request):
		return true
	case passed < passedBy+min(s.usual, hungAfter):
		return false
	}
	if l.pressure != Overloaded {
		l.kinds.markOutwaiting(s.request.Kind)
	}
	return true
}

// Typical returns the time of the requests that make up the load.
func (l *Limiter) Typical() time.Duration {
	switch {
	case l.newestAnswered == 0:
		return 2 * time.Second // nothing has been answered yet, so they may be slow
	case l.working.Oldest() == nil:
		return unknownCost
	}
	return max(time.Duration((l.work+l.overrun)/(l.load+l.hidden)), minCost)
}

func (l *Limiter) meanUsual() time.Duration { return time.Duration(l.work / max(l.load, leastWeight)) }

// Silence returns for how long the upstream has had work and answered nothing.
func (l *Limiter) Silence(now counters.Instant) time.Duration {
	if l.working.Oldest() == nil {
		return 0
	}
	return now.Sub(l.lastAnswer)
}

// Outwaited reports that clients have given up on more than the upstream does in its longest pause, so that its silence is no pause.
func (l *Limiter) Outwaited() bool {
	return float64(l.pace.abandoned) > max(l.pace.best, l.least)*float64(longestPause)
}

// Breadth returns how many seconds of work the upstream is known to do in a second.
func (l *Limiter) Breadth() float64 {
	if l.fixed > 0 {
		return float64(l.fixed)
	}
	// Quick answers are many enough to measure it, and the load is more than it, as they are allowed to queue.
	measured := l.saturated && l.meanUsual() < risk
	switch {
	case measured && l.pressure == Overloaded:
		return max(l.pace.answered.value, l.pace.best/2, leastWeight)
	case measured && l.pressure == Contended && l.lastAnswer.Sub(l.saturatedSince) > spanFor(0):
		return max(l.pace.best, leastWeight) // the latest rate may be that of a pause
	}
	return max(l.proven, l.pace.answered.value)
}

// Settled reports whether more seats would bring no more answers.
func (l *Limiter) Settled() bool { return l.fixed > 0 || l.saturated }

// Delay returns the time that requests have lately spent in the upstream's own queue.
func (l *Limiter) Delay() time.Duration { return l.delay }

// Seats returns how many requests the upstream may have, and how many it has.
func (l *Limiter) Seats(now counters.Instant) (seats, taken int) {
	if l.fixed > 0 {
		return l.fixed, l.taken
	}
	free := max(l.limit(l.pressure == Overloaded, l.Typical(), now)-l.load-l.hidden, 0)
	return l.taken + int(free), l.taken
}
