package limiter

import (
	"math"
	"time"

	"seawall/counters"
)

const (
	// paceHalfLife lets go of a pace that the upstream has not kept up lately.
	paceHalfLife = time.Minute
	// surge is how far over that pace requests may come before they look like a flood.
	surge = 1.25
	// longestPause caps the time for which requests are let through to an upstream that does not answer.
	longestPause = 4 * time.Second
)

// rate is recent work in seconds a second.
type rate struct {
	value float64
	at    counters.Instant
}

func (r *rate) add(work, span time.Duration, now counters.Instant) (elapsed time.Duration) {
	elapsed = max(now.Sub(r.at), 0)
	if elapsed > 0 { // a loop's whole round has one time
		r.value, r.at = r.value*math.Exp(-float64(elapsed)/float64(span)), now
	}
	r.value += float64(work) / float64(span)
	return elapsed
}

// pace tells a flood from an upstream that has paused or become a little slower. All pile requests up, but only a flood
// asks for more than the upstream has lately done, or makes its delay grow and grow. Holding anything else back would help nobody.
type pace struct {
	sent, answered rate
	// best is the highest rate of answers of late.
	best float64
	// lateness is what answers have lately taken beyond their usual time. pause is the longest silence since they were prompt.
	lateness, pause time.Duration
	// unanswered is the usual time of the requests at the upstream.
	// abandoned is that of those whose clients have given up since answers were prompt. They are probably still there.
	unanswered, abandoned time.Duration
	lenient               bool
}

func spanFor(usual time.Duration) time.Duration {
	const answersPerSpan = 4
	return max(time.Second, answersPerSpan*usual)
}

func (p *pace) send(usual, meanUsual time.Duration, now counters.Instant) {
	p.sent.add(usual, spanFor(meanUsual), now)
	p.unanswered += usual
}

func (p *pace) answer(usual, took, meanUsual time.Duration, now counters.Instant) {
	if elapsed := p.answered.add(usual, spanFor(meanUsual), now); elapsed > 0 {
		p.best *= math.Exp2(-float64(elapsed) / float64(paceHalfLife))
	}
	p.best = max(p.best, p.answered.value)
	p.noteLateness(usual, took)
}

func (p *pace) noteLateness(usual, took time.Duration) {
	// A slow request's own time varies too much to say much about a queue.
	say := gain * min(float64(risk)/float64(usual), 1)
	p.lateness += time.Duration(say * float64(took-usual-p.lateness))
}

// isFarBehind reports more delay than any guess at the number of seats should cause.
func (p *pace) isFarBehind() bool { return p.lateness > risk }

// allows reports whether more may be sent although the load is high.
func (p *pace) allows(meanUsual time.Duration, now counters.Instant) bool {
	p.sent.add(0, spanFor(meanUsual), now)
	bearable := risk + p.pause
	if p.lenient {
		bearable += 2 * meanUsual
	}
	return p.sent.value < surge*p.best && p.lateness < bearable &&
		float64(p.unanswered+p.abandoned) < p.best*float64(longestPause+2*meanUsual)
}
