// Package sinking tells when an upstream without seats is going under. It does no I/O and reads no clock.
//
// It sees only counts and durations, so it cannot tell an upstream that was slow from the first, under patient
// callers of a fixed number, from one that is slow by nature. In doubt it stays silent.
package sinking

import (
	"math/bits"
	"sync/atomic"
	"time"

	"seawall/counters"
)

const (
	// minPatience parts a caller that gave up from a connection that was refused.
	minPatience = 250 * time.Millisecond
	// Delays are counted in steps of a quarter of an octave, from a millisecond to a quarter of an hour.
	stepsPerOctave = 4
	steps          = 19 * stepsPerOctave
)

// Watch follows one upstream. Sent and Ended are for the loops, and Tick for one other goroutine.
type Watch struct {
	loops []loopCounts
	// last holds the totals at the last tick.
	last     sample
	lastTick counters.Instant
	judge    judge
}

// loopCounts are padded, so that no two loops write to one cache line.
type loopCounts struct {
	_                       [128]byte
	sent, abandoned, failed atomic.Int64
	answered                [steps]atomic.Int64
}

// New returns a watch for loops numbered from 0.
func New(loops int) *Watch { return &Watch{loops: make([]loopCounts, loops)} }

// Sent counts a request that goes to the upstream. Exactly one Ended must follow.
func (w *Watch) Sent(loop int) { w.loops[loop].sent.Add(1) }

// Ended counts the head of a reply; or, if not answered, a caller that left, a timeout or a failure.
func (w *Watch) Ended(loop int, answered bool, took time.Duration) {
	switch counts := &w.loops[loop]; {
	case answered:
		counts.answered[stepOf(took)].Add(1)
	case took >= minPatience:
		counts.abandoned.Add(1)
	default:
		counts.failed.Add(1)
	}
}

// stepOf takes the exponent and the next two bits, as a tiny float would.
func stepOf(delay time.Duration) int {
	millis := uint64(max(delay, 0) / time.Millisecond)
	shift := max(bits.Len64(millis)-3, 0)
	return min(shift*stepsPerOctave+int(millis>>shift), steps-1)
}

// Tick reports whether the upstream is sinking. Call it once a second.
func (w *Watch) Tick(now counters.Instant) (sinking bool) {
	total := w.total()
	second := total
	second.add(&w.last, -1)
	second.backlog = total.sent - total.ended()
	// After a gap, such as a time under the shield, the recent past says nothing of the present.
	if now.Sub(w.lastTick) > spanSeconds*time.Second {
		w.judge.restart()
	}
	w.last, w.lastTick = total, now
	return w.judge.next(second)
}

func (w *Watch) total() (total sample) {
	for i := range w.loops {
		counts := &w.loops[i]
		for step := range counts.answered {
			total.answered[step] += counts.answered[step].Load()
		}
		total.abandoned += counts.abandoned.Load()
		total.failed += counts.failed.Load()
		total.sent += counts.sent.Load()
	}
	return total
}
