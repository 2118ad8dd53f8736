package counters

import (
	"math"
	"sync/atomic"
	"time"
)

// KeepLevels carries the clients' levels over to a bucket from the one of that name for which it was last called,
// in this process or an earlier one. Call it when the limit comes into force. It reads the whole table if their terms differ.
//
// A client keeps the tokens that it has left, up to the new burst, and gains what the burst has grown by.
func (l *Limit) KeepLevels(now Instant) {
	if l.capacity == 0 || l.spec.isWindow() {
		return
	}
	terms, found := l.swapTerms(now)
	if !found {
		return
	}
	before := l.table.newLimitAndSite(terms)
	if before.tag == l.tag {
		return
	}
	for _, c := range l.table.touchedCells {
		r, tag, k, ok := c.read()
		switch {
		case !ok || !r.isInUse(tag, now):
		case tag == before.tag:
			l.takeLevel(before, r, k, now)
		case before.site != nil && tag == before.site.tag:
			l.site.takeLevel(before.site, r, k, now)
		}
	}
	if link := l.linkOf(l.table); link != nil {
		link.resend.Store(true) // Redis takes a new key's level from the first node that reports it
	}
}

// swapTerms keeps the terms in a cell of the overflow, where no client's key competes for room until the table is full.
func (l *Limit) swapTerms(now Instant) (before LimitSpec, found bool) {
	const forGood = 10 * 365 * day
	r, ok := l.table.obtainIn(l.table.overflow, series{tag: newTag(kindTerms, l.spec.Name, l.spec.DryRun)}, Key{}, 0, now)
	if !ok {
		return before, false
	}
	r.keep(banned, maxHeat, now.Add(forGood), now)
	swap := func(word *atomic.Uint64, value int64) (old int64) {
		r.update(word, func(payload uint64) uint64 {
			old = int64(payload)
			return uint64(value) & payloadMask
		})
		return old
	}
	before = l.spec
	before.Rate = Rate{swap(&r.state, l.spec.Rate.Count), time.Duration(swap(&r.extra, int64(l.spec.Rate.Per)))}
	before.Burst = swap(&r.shared, l.spec.Burst)
	before.Algorithm = Algorithm(swap(&r.refusals, int64(l.spec.Algorithm)))
	isRate := before.Rate.Count > 0 && before.Rate.Count <= maxRateCount && before.Rate.Per > 0
	return before, isRate && before.Algorithm <= LeakyBucket
}

// takeLevel never refills a cell that the key has already, from a time when these terms were in force before.
func (l *Limit) takeLevel(before *Limit, from ref, k Key, now Instant) {
	state, ok := from.load(&from.state)
	used, since := before.usedOfBucket(state, now)
	used = min(used-float64(max(0, before.capacity-l.capacity)), float64(l.capacity))
	if !ok || used <= 0 {
		return
	}
	r, ok := l.table.obtain(l.series, k, l.freshState(now), now)
	if !ok {
		return
	}
	idle := now.Add(time.Duration(math.Round(used * float64(l.interval))))
	next := bucketState(idle)
	if l.kind != kindBucket {
		if before.spec.Rate.Per != l.spec.Rate.Per {
			since = now
		}
		w := window{start: l.tickOf(since), count: int64(math.Ceil(used))}
		idle, next = l.idleAt(w), packWindow(w.start, w.count)
	}
	r.keep(life(from.life.Load()).class(), heatOf(int64(used)), idle, now)
	r.update(&r.state, func(own uint64) uint64 {
		if already, _ := l.usedOfBucket(own, now); already >= used {
			return own
		}
		return next
	})
}

// usedOfBucket returns the tokens that are missing, and when the present period began.
func (l *Limit) usedOfBucket(state uint64, now Instant) (used float64, since Instant) {
	if l.kind == kindBucket {
		return float64(bucketFull(state, now).Sub(now)) / float64(l.interval), now
	}
	w := l.readWindow(ref{}, state, l.tickOf(now))
	return float64(w.count), l.timeOf(w.start)
}
