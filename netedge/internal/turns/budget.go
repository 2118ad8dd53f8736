package turns

import "time"

const (
	// burst is the rest that an idle worker can save up.
	burst = 25 * time.Millisecond
	// A shorter rest would cost more in waking up than it saves.
	shortestRest = time.Millisecond
)

// Budget paces one worker.
type Budget struct {
	// Percent is its part of a core.
	Percent time.Duration
	// paidUntil is when the worker will have rested enough for the work done so far.
	paidUntil time.Time
}

// Spend notes work that has just ended, and returns how long to rest.
func (b *Budget) Spend(cpu time.Duration, now time.Time) (rest time.Duration) {
	if earliest := now.Add(-burst - cpu); b.paidUntil.Before(earliest) {
		b.paidUntil = earliest
	}
	b.paidUntil = b.paidUntil.Add((100*cpu + b.Percent - 1) / b.Percent)
	if rest = b.paidUntil.Sub(now); rest < shortestRest {
		return 0
	}
	return rest
}
