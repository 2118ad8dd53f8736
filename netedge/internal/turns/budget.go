package turns

import "time"

const (
	// Handshakes get workShare of every workShare+1 parts of a core.
	workShare = 3
	// burst is the rest that an idle worker can save up.
	burst = 25 * time.Millisecond
	// A shorter rest would cost more in waking up than it saves.
	shortestRest = time.Millisecond
)

// Budget paces one worker.
type Budget struct {
	// paidUntil is when the worker will have rested enough for the work done so far.
	paidUntil time.Time
}

// Spend notes work that has just ended, and returns how long to rest.
func (b *Budget) Spend(cpu time.Duration, now time.Time) (rest time.Duration) {
	if earliest := now.Add(-burst - cpu); b.paidUntil.Before(earliest) {
		b.paidUntil = earliest
	}
	b.paidUntil = b.paidUntil.Add(cpu + (cpu+workShare-1)/workShare)
	if rest = b.paidUntil.Sub(now); rest < shortestRest {
		return 0
	}
	return rest
}
