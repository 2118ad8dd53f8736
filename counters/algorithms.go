package counters

import "time"

// step is what one more request would do to a cell. With a fifth field the compiler would keep it in memory.
type step struct {
	used  int64  // of the capacity, this request included; over the capacity it is refused
	next  uint64 // the state after admitting it; of a refusal, the nanoseconds to wait
	reset time.Duration
	idle  Instant // when the cell will have forgotten it
}

func (s step) wait() time.Duration { return time.Duration(s.next) }

// A greedy or leaky bucket's state is the time at which it is full again, in wrapping nanoseconds.

func bucketState(full Instant) uint64 { return uint64(full) & payloadMask }

func bucketFull(state uint64, now Instant) Instant {
	return now + Instant(signed(state-uint64(now), payloadBits))
}

func (l *Limit) stepBucket(state uint64, now Instant) step {
	ahead := bucketFull(state, now).Sub(now)
	if ahead <= 0 {
		full := now.Add(l.interval)
		return step{next: bucketState(full), used: 1, reset: l.interval, idle: full}
	}
	after := ahead + l.interval
	if after > l.fillTime {
		return step{used: l.capacity + 1, next: uint64(after - l.fillTime), reset: ahead, idle: now.Add(ahead)}
	}
	full := now.Add(after)
	return step{next: bucketState(full), used: ceilDiv(int64(after), int64(l.interval)), reset: after, idle: full}
}

// The state of a window or an interval bucket is start (27 bits, in wrapping ticks) | count (28).
// A sliding window keeps the count of the window before in extra, under the start of the window that it precedes.
const (
	windowTicks = 50_000 // in the time that the limit takes to forget a full count
	startBits   = 27
	countBits   = payloadBits - startBits
	maxCount    = 1<<countBits - 1 // a count stops here, so a larger limit never refuses
)

type window struct {
	start           int64 // in ticks
	count, previous int64
}

func packWindow(start, count int64) uint64 {
	return (uint64(start)<<countBits | uint64(min(count, maxCount))) & payloadMask
}

func unpackWindow(word uint64, tick int64) (start, count int64) {
	return tick + signed(word>>countBits-uint64(tick), startBits), int64(word & maxCount)
}

func (l *Limit) tickOf(i Instant) int64    { return int64(i) / int64(l.tick) }
func (l *Limit) timeOf(tick int64) Instant { return Instant(tick * int64(l.tick)) }

// readWindow returns the window that is current at tick. r may be no cell.
func (l *Limit) readWindow(r ref, state uint64, tick int64) window {
	var w window
	w.start, w.count = unpackWindow(state, tick)
	if l.kind == kindSliding && r.cell != nil {
		extra, _ := r.load(&r.extra)
		switch follows, count := unpackWindow(extra&payloadMask, tick); {
		case follows == w.start:
			w.previous = count
		case follows == w.start+l.period && count > 0:
			// Another thread, whose time is later, is half way through starting the next window.
			w = window{start: follows, previous: max(count, w.count)}
		}
	}
	return l.advance(w, tick)
}

// advance moves a window on to tick, and never back. An empty one starts at tick.
func (l *Limit) advance(w window, tick int64) window {
	if elapsed := tick - w.start; elapsed >= l.period {
		periods := elapsed / l.period
		w.start += periods * l.period
		switch {
		case l.spec.Algorithm == IntervalBucket:
			w.count = max(0, w.count-periods*min(l.spec.Rate.Count, maxCount))
		case l.kind == kindSliding && periods == 1:
			w.count, w.previous = 0, w.count
		default:
			w.count, w.previous = 0, 0
		}
	}
	if w.count == 0 && w.previous == 0 {
		w.start = tick
	}
	return w
}

// savePrevious must come before the swap that stores w in place of state.
func (l *Limit) savePrevious(r ref, state uint64, w window) {
	next := packWindow(w.start, w.previous)
	r.update(&r.extra, func(old uint64) uint64 {
		if r.state.Load() != r.stamp|state || old>>countBits == next>>countBits && old > next {
			return old
		}
		return next
	})
}

// usedIn rounds the window before down, so that a steady client under the limit is never refused.
func (l *Limit) usedIn(w window, tick int64) int64 {
	if w.previous == 0 {
		return w.count
	}
	return w.count + w.previous*(l.period-1-max(0, tick-w.start))/l.period
}

// idleAt is when the limit will have forgotten the window.
func (l *Limit) idleAt(w window) Instant {
	periods := int64(1)
	switch l.spec.Algorithm {
	case SlidingWindow:
		periods = 2
	case IntervalBucket:
		periods = ceilDiv(w.count, l.spec.Rate.Count)
	}
	return l.timeOf(w.start + periods*l.period)
}

// opensAt is when a spent window admits again.
func (l *Limit) opensAt(w window) Instant {
	end := w.start + l.period
	switch {
	case l.spec.Algorithm == IntervalBucket:
		end = w.start + ceilDiv(w.count+1-l.capacity, l.spec.Rate.Count)*l.period
	case l.kind != kindSliding:
	case w.count < l.capacity:
		end -= ceilDiv((l.capacity-w.count)*l.period, w.previous)
	default:
		end += l.period - ceilDiv(l.capacity*l.period, w.count)
	}
	return l.timeOf(end)
}

func (l *Limit) stepWindow(w window, tick int64, now Instant) step {
	s := step{used: l.usedIn(w, tick) + 1}
	s.reset = l.timeOf(w.start + l.period).Sub(now)
	if s.used > l.capacity {
		s.next = uint64(l.opensAt(w).Sub(now))
		s.reset = max(s.reset, s.wait())
	} else {
		w.count++
		s.next = packWindow(w.start, w.count)
	}
	s.idle = l.idleAt(w)
	if l.spec.Algorithm == IntervalBucket {
		s.reset = s.idle.Sub(now)
	}
	return s
}
