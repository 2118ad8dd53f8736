package counters

import "time"

// Total is Redis's answer to a Report.
type Total struct {
	Level          // of the cluster; a gauge's Count is the other nodes', and Previous this node's
	Seen    uint32 // the cumulative admissions of this node that Level includes
	Granted bool   // the admission that was asked for
}

// Retry has a key reported again, after a sync that may or may not have reached Redis.
func (l *Link) Retry(report *Report) { l.markChanged(report.ref.cell) }

// Settle takes Redis's answer into the key's cell. Answers may come twice and out of order.
func (l *Link) Settle(report *Report, total Total, now Instant) {
	r := report.ref
	if report.gauge != nil {
		report.gauge.settle(r, total.Previous, total.Count, now)
		return
	}
	report.limit.merge(r, total, now)
	var next tally
	r.update(&r.shared, func(word uint64) uint64 {
		next = tally(word)
		if signed(uint64(total.Seen)-next.confirmed(), tallyBits) > 0 {
			next = newTally(next.own(), uint64(total.Seen))
		}
		return uint64(next)
	})
	if next.unconfirmed() > 0 {
		l.markChanged(r.cell)
	}
	if next.unconfirmed() >= report.limit.urgentFrom {
		l.markUrgent(r.cell)
	}
}

func (c *Concurrency) settle(r ref, reported, elsewhere int64, now Instant) {
	r.update(&r.shared, func(uint64) uint64 { return uint64(reported) & payloadMask })
	r.update(&r.extra, func(uint64) uint64 {
		return (now.coarse()<<heldBits | uint64(min(max(elsewhere, 0), maxHeld))) & payloadMask
	})
	if state, ok := r.load(&r.state); ok && totalHeld(state) != reported {
		c.noteChange(r, totalHeld(state))
	}
}

// merge raises the cell to the cluster's total plus what this node has admitted since.
func (l *Limit) merge(r ref, total Total, now Instant) {
	r.update(&r.state, func(state uint64) uint64 {
		since := max(0, signed(tally(r.shared.Load()).own()-uint64(total.Seen), tallyBits))
		if l.kind == kindBucket {
			// Anything further ahead is the work of a clock that jumped.
			full := min(total.Time, now.Add(2*maxFillTime)).Add(time.Duration(min(since, l.capacity)) * l.interval)
			if full <= bucketFull(state, now) {
				return state
			}
			r.keep(ordinary, 1, full, now)
			return bucketState(full)
		}
		tick := l.tickOf(now)
		own := l.readWindow(r, state, tick)
		w := l.windowOf(total.Level, tick)
		if w.count == 0 && w.previous == 0 {
			return state
		}
		recent := min(since, own.count)
		w.count += recent
		w.previous += min(since-recent, own.previous)
		if apart := w.start - own.start; max(apart, -apart) <= 2+int64(StartLeeway/l.tick) {
			w.count, w.previous = max(w.count, own.count), max(w.previous, own.previous)
		}
		r.keep(ordinary, heatOf(w.count), l.idleAt(w), now)
		if w.previous > 0 {
			l.savePrevious(r, state, w)
		}
		return packWindow(w.start, w.count)
	})
}

// windowOf makes up for Redis's rounding of times down to microseconds.
func (l *Limit) windowOf(level Level, tick int64) window {
	return l.advance(window{l.tickOf(level.Time.Add(time.Microsecond)), level.Count, level.Previous}, tick)
}

// StartLeeway is how far apart, beyond two ticks, two nodes may put the start of one window.
const StartLeeway = 5 * time.Millisecond
