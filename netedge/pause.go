package netedge

import (
	"time"

	"seawall/counters"
)

const (
	// pauseCheck is the longest sleep of a loop that has deadlines, and so the most of a pause that goes unnoticed.
	pauseCheck = 500 * time.Millisecond
	// shortestPause is how late a loop must wake to have been paused.
	shortestPause = 100 * time.Millisecond
	// longestRecovery caps the time that peers get after a pause.
	longestRecovery = 5 * time.Second
	// longestPostponement ends the wait of a deadline that one pause after another would put off for ever.
	longestPostponement = 30 * time.Second
)

// pauses remembers when a loop did not run: its process was stopped, throttled or moved, or it was overworked.
// That time is not held against clients or upstreams. Afterwards they get as long again, since what they sent
// may have been lost, and TCP's wait before it sends again has grown with the pause.
type pauses struct {
	watched bool
	total   time.Duration
	// began is the last round before the latest pause. The deadlines between from and until are put off to until.
	began, from, until counters.Instant
}

// note takes the times of two rounds, between which the loop meant to sleep for at most so long.
func (p *pauses) note(before, now counters.Instant, sleep time.Duration) {
	length := now.Sub(before) - sleep
	if length < shortestPause || !p.watched {
		return
	}
	if before > p.until {
		p.from = before
	}
	p.total += length
	p.began, p.from = before, max(p.from, before.Add(-longestPostponement))
	p.until = max(p.until, now.Add(min(length, longestRecovery)))
}

func (p *pauses) postpone(deadline counters.Instant) counters.Instant {
	if deadline > p.from {
		return max(deadline, p.until)
	}
	return deadline
}

// PatientUntil returns the time before which a wait that began at since must not be given up, as Seawall itself
// has been paused meanwhile. [Conn.Wait] allows for that by itself.
func (c *Conn) PatientUntil(since counters.Instant) counters.Instant {
	if p := &c.loop.pauses; since <= p.began {
		return p.until
	}
	return since
}
