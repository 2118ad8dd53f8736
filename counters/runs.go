package counters

import "time"

// runs tracks a cell's run of refusals or warnings in its refusals word:
// second of the latest (28 bits, wrapping) | warned (1) | refusals in that second's period (26).
type runs struct {
	period    uint64 // in seconds
	gap       int64  // seconds without a refusal that end a run
	floodFrom uint64
}

const (
	secondBits  = 28
	refusalBits = 26
	maxRefusals = 1<<refusalBits - 1
	warnedBit   = 1 << refusalBits
	secondShift = refusalBits + 1

	minRunGap     = 30 * time.Second
	floodMultiple = 10
	// leastFloodRate is in refusals a second, and more than a browser keeps up.
	leastFloodRate = 1000
)

func newRuns(rate Rate) runs {
	return runs{
		period:    uint64(max(1, rate.Per/time.Second)),
		gap:       int64(max(minRunGap, rate.Per) / time.Second),
		floodFrom: uint64(floodMultiple * rate.Count * int64(max(1, time.Second/rate.Per))),
	}
}

// allowBatches is for a burst above the usual, which means that clients ask in batches. One oversize batch is
// no flood. The period grows too, or a large burst would hide a flood that goes on.
func (u *runs) allowBatches(burst int64) {
	floodFrom := max(u.floodFrom, uint64(floodMultiple*burst))
	u.period = max(u.period, floodFrom/max(u.floodFrom/u.period, leastFloodRate))
	u.floodFrom = floodFrom
}

// age is the seconds since the word was written, and whether its run goes on.
func (u runs) age(word, second uint64) (age int64, running bool) {
	age = signed(second-word>>secondShift, secondBits)
	return max(0, age), word != 0 && age <= u.gap && age >= -u.gap
}

// refuse notes a refusal and spares the cell from eviction, at least until idle.
func (u runs) refuse(r ref, idle, now Instant) (first, flood bool) {
	second := now.seconds()
	for {
		old, ok := r.load(&r.refusals)
		if !ok {
			return false, false
		}
		age, running := u.age(old, second)
		count := old & maxRefusals
		first = !running || count == 0
		if first || age > 0 && (second-uint64(age))/u.period != second/u.period {
			count = 0
		}
		count = min(count+1, maxRefusals)
		if r.swap(&r.refusals, old, (second<<secondShift|count)&payloadMask) {
			r.keep(spent, heatOf(int64(count)), max(idle, now.Add(minRunGap)), now)
			return first, count > u.floodFrom
		}
	}
}

// warn notes a warning and reports whether it starts a run. A client that is being refused needs none.
func (u runs) warn(r ref, now Instant) (first bool) {
	second := now.seconds()
	noted := r.update(&r.refusals, func(old uint64) uint64 {
		_, running := u.age(old, second)
		first = !running
		if running && old&warnedBit == 0 {
			return old
		}
		return (second<<secondShift | warnedBit) & payloadMask
	})
	return noted && first
}

// endProtection lets a cell be evicted again once its run of refusals is over.
func (u runs) endProtection(r ref, now Instant) {
	if life(r.life.Load()).class() != spent {
		return
	}
	word, _ := r.load(&r.refusals)
	if _, running := u.age(word, now.seconds()); !running || word&warnedBit != 0 {
		r.demote()
	}
}
