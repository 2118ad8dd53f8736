package account

import (
	"time"

	"seawall/counters"
)

// ackStep is how much a slow reader may take before its kernel acknowledges any of it.
const ackStep = 128 << 10

// earned returns the time that moving n bytes buys at minRate bytes a second, up to limit.
func earned(n, minRate int64, limit time.Duration) time.Duration {
	return time.Duration(min(float64(n)/float64(minRate)*float64(time.Second), float64(limit)))
}

// SenderGrace is the time for which a client may still keep us waiting for a body. It regains a second
// for every minRate bytes, but never more than it began with: a steady upload lasts for ever, and a
// burst buys no long silence. The zero value is full.
type SenderGrace struct {
	Spent   time.Duration
	Counted int64 // received bytes that have earned their time
}

func (s *SenderGrace) Left(received, minRate int64, grace time.Duration) time.Duration {
	s.Spent -= earned(received-s.Counted, minRate, s.Spent)
	s.Counted = received
	return max(grace, time.Second) - s.Spent
}

// ReaderGrace is the same for a client that takes a reply, counted in acknowledged bytes. As those
// come in large steps, its cap is higher by the time that one step may take.
type ReaderGrace struct {
	// Waited is the time since the last Settle for which the client has kept us waiting.
	Waited, spent time.Duration
	Acknowledged  int64
	// movingUntil is how long its latest steps last at the pace that counts as progress.
	movingUntil counters.Instant
}

// Settle sets the time waited against the bytes acknowledged, and reports whether grace is left.
func (r *ReaderGrace) Settle(acknowledged, minRate int64, grace time.Duration, now counters.Instant) (hasGrace bool) {
	// The first bytes count too, though the receiver's kernel takes them: its reader needs time to get through them.
	if step := acknowledged - r.Acknowledged; step > 0 {
		const longest = ackStep / progressStep * StallAge
		lasts := time.Duration(min(step, ackStep)) * StallAge / progressStep
		r.movingUntil = min(max(r.movingUntil, now).Add(lasts), now.Add(longest))
	}
	gained, waited := max(acknowledged-r.Acknowledged, 0), r.Waited
	r.Acknowledged, r.Waited = r.Acknowledged+gained, 0
	if minRate <= 0 {
		return true
	}
	r.spent += waited
	r.spent -= earned(gained, minRate, r.spent)
	return r.spent < grace+ackStep*time.Second/time.Duration(minRate)
}
