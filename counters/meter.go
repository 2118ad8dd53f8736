package counters

import "time"

// meter measures an offered rate in one word: start (19 bits, in wrapping ticks) | count (18) | previous count (18).
// Its first window starts at the first request, so a flood is measured exactly from its beginning.
type meter struct {
	limit int64 // requests in a window at the baseline
	tick  uint64
}

const (
	meterTicks     = 64 // in a window
	meterCountBits = 18
	maxMeterCount  = 1<<meterCountBits - 1
	meterStartBits = payloadBits - 2*meterCountBits
)

// reading is a meter's word, brought up to date.
type reading struct {
	start           uint64
	elapsed         int64 // ticks into the window
	count, previous int64
}

func newMeter(limit int64, window time.Duration) meter {
	return meter{limit, uint64(max(1, window/meterTicks))}
}

func (m meter) read(word uint64, now Instant) reading {
	tick := uint64(now) / m.tick
	start := word >> (2 * meterCountBits)
	elapsed := signed(tick-start, meterStartBits)
	count := int64(word >> meterCountBits & maxMeterCount)
	switch {
	case count == 0 || elapsed >= 2*meterTicks || elapsed < -2*meterTicks:
		return reading{start: tick}
	case elapsed >= meterTicks:
		return reading{start + meterTicks, elapsed - meterTicks, 0, count}
	}
	return reading{start, max(0, elapsed), count, int64(word & maxMeterCount)}
}

func (r reading) plusOne() uint64 {
	count := uint64(min(r.count+1, maxMeterCount))
	return (r.start<<(2*meterCountBits) | count<<meterCountBits | uint64(r.previous)) & payloadMask
}

// estimate is the number of requests in the last window's length, rounded down.
func (r reading) estimate() int64 { return r.count + r.previous*(meterTicks-1-r.elapsed)/meterTicks }

// exceeds reports whether one more request is over limit. The estimate is given one request of leeway,
// which keeps a steady client at exactly the limit under it.
func (meter) exceeds(r reading, limit int64) bool { return r.count >= limit || r.estimate() > limit }
