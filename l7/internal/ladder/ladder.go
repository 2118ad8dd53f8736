// Package ladder decides what becomes of a request that is waiting for a seat: whether it waits on, is offered a way
// out of its crowd, or is refused. It keeps no state and reads no clock.
//
// A request always queues before it meets a rung, so a client that climbs none still gets its share.
package ladder

import "time"

// Step is what a waiting request does next.
type Step uint8

// The steps.
const (
	Wait Step = iota
	// Cookie is the first rung: a cookie and a refresh.
	Cookie
	// Work is the second: a proof of work.
	Work
	Refuse
)

// calmPatience is how many times the usual patience a request waits outside an overload, when a
// queue comes from a pause and is shrinking.
const calmPatience = 5

// Waiter is a request in the queue.
type Waiter struct {
	Waited time.Duration
	// Cost is the upstream time that it is expected to take.
	Cost time.Duration
	// Patience is how long a client is taken to wait, beside the page's own time.
	Patience   time.Duration
	Overloaded bool
	// InCrowd is set if those like it ask for more than they get; Hopeless, if far more than the upstream could catch up on.
	InCrowd, Hopeless bool
	// Crowd is the size of its crowd, as a multiple of the least that is one.
	Crowd float64
	// Rung is the one that it may be offered, or Wait for none.
	Rung Step
	// Unsafe requests, such as forms, are costly to lose.
	Unsafe bool
}

// Next returns the lowest rung that a client has not climbed, or Wait if it is at the top.
func Next(hasCookie, hasWork bool) Step {
	switch {
	case hasWork:
		return Wait
	case hasCookie:
		return Work
	}
	return Cookie
}

// Decide returns the step, and with Wait how soon to ask again.
func Decide(w Waiter) (Step, time.Duration) {
	// A crowd is served newest first, so one that has not got a seat by now will hardly get one.
	brief := max(w.Patience/20, time.Duration(float64(w.Cost)/2/max(w.Crowd, 1)))
	limit, then := w.Patience+2*w.Cost, Refuse
	switch {
	case !w.Overloaded:
		limit = calmPatience*w.Patience + 2*w.Cost
	case w.Rung != Wait && w.InCrowd:
		limit, then = brief, w.Rung
	case w.Rung != Wait:
		limit, then = w.Patience/4+w.Cost, w.Rung
	case w.Unsafe:
	case w.Hopeless:
		limit = brief
	case w.InCrowd:
		limit = w.Patience / 2 // it may have climbed the ladder before, and must still be answered in time
	}
	if w.Waited >= limit {
		return then, 0
	}
	return Wait, min(limit-w.Waited, max(brief, w.Waited/4))
}
