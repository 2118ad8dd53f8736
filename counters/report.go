package counters

import (
	"iter"
	"maps"
	"time"
)

// The shapes in which Redis keeps a count. cluster/counts.lua has the same numbers.
const (
	shapeBucket   = iota + 1 // the time at which it is full
	shapeFixed               // a start and a count
	shapeInterval            // the same, losing Refill each period
	shapeSliding             // the same, and the count before
	shapeGauge               // a count for each node
)

// Level is a count in a form that does not depend on a cell's layout.
type Level struct {
	Time            Instant // when a bucket is full, when a window began, or when a gauge was read
	Count, Previous int64
}

// Report is what this node has to tell Redis about one key.
type Report struct {
	Name     string
	Series   uint64 // the limit's identity
	Key      Key
	Shape    byte          // how Redis keeps the count
	Period   time.Duration // of a window, or between a bucket's tokens
	Tick     time.Duration // the precision of a window's start
	Capacity int64
	Refill   int64
	Strict   bool // its admissions are counted by Redis, and are not in Own

	// Incarnation tells this cell from earlier ones of the same key, whose counts also began at zero.
	Incarnation    uint16
	Own, Confirmed uint32 // cumulative admissions, of tallyBits
	View           Level  // the last known total with this node's admissions since; a gauge's own count
	Ask            int    // 1 asks for one admission more, -1 gives one back

	ref   ref
	limit *Limit
	gauge *Concurrency
}

// Changed yields a Report for each key that has changed since it was last settled, or only for the urgent ones.
// Each must be passed to Settle or Retry. now is asked for each, since a round may take long.
func (l *Link) Changed(urgentOnly bool, now func() Instant) iter.Seq[Report] {
	t := l.table
	set := t.changed
	if urgentOnly {
		set = t.urgent
	}
	return func(yield func(Report) bool) {
		for i := range set.all() {
			if !set.clear(i) {
				continue
			}
			if report, ok := l.reportOn(&t.cells[i], urgentOnly, now()); ok && !yield(report) {
				return
			}
		}
	}
}

func (l *Link) reportOn(c *cell, urgent bool, now Instant) (Report, bool) {
	r, tag, k, ok := c.read()
	if !ok {
		return Report{}, false
	}
	l.table.mu.RLock()
	limit, gauge := l.table.limits[tag], l.table.gauges[tag]
	l.table.mu.RUnlock()
	switch {
	case limit != nil && limit.mode != Local && !limit.isStale(c, now):
		report, ok := limit.report(r, k, now)
		return report, ok && (urgent || report.Own != report.Confirmed || l.resending.Load())
	case gauge != nil && gauge.mode == Strict && !urgent:
		l.markUrgent(c) // only in turn with the questions, or it could miss a slot that has just been granted
	case gauge != nil && gauge.mode != Local:
		return gauge.report(r, k, now)
	case limit == nil && gauge == nil && wasShared(r, tag) && r.isInUse(tag, now):
		l.markChanged(c) // the limit is another process's, or this one has yet to load its policy
	}
	return Report{}, false
}

// wasShared reports whether a cell has ever been tallied or reported.
func wasShared(r ref, tag uint64) bool { return kind(tag) <= kindSlots && r.loadOrZero(&r.shared) != 0 }

// Resend marks every shared key that still matters as changed, for a Redis that may have lost them.
// Until Resent is called, Changed also yields keys with nothing unconfirmed.
func (l *Link) Resend(now Instant) {
	l.resending.Store(true)
	shared := l.sharedTags()
	for i, c := range l.table.touchedCells {
		r, tag, _, ok := c.read()
		matters := ok && (r.isInUse(tag, now) && shared[tag] || wasShared(r, tag) && (r.isInUse(tag, now) || kind(tag) == kindSlots))
		if matters && !l.isUntold(r, tag) {
			l.table.changed.set(i)
		}
	}
}

// isUntold reports whether the node still keeps the cell's few admissions to itself.
func (l *Link) isUntold(r ref, tag uint64) bool {
	l.table.mu.RLock()
	limit := l.table.limits[tag]
	l.table.mu.RUnlock()
	t := tally(r.loadOrZero(&r.shared))
	return limit != nil && t.confirmed() == 0 && t.unconfirmed() > 0 && t.unconfirmed() <= limit.untold(l)
}

// Resent ends what Resend began.
func (l *Link) Resent() { l.resending.Store(false) }

// NeedsResend reports, once, that another process on this table has ended.
func (l *Link) NeedsResend() bool { return l.resend.Swap(false) }

// Renew marks the gauges that hold slots, or last said so, as changed, so that Redis does not forget them.
func (l *Link) Renew() {
	shared := l.sharedTags()
	maps.DeleteFunc(shared, func(tag uint64, isShared bool) bool { return !isShared || kind(tag) != kindSlots })
	if len(shared) == 0 {
		return
	}
	for i, c := range l.table.touchedCells {
		r, tag, _, ok := c.read()
		if ok && kind(tag) == kindSlots && shared[tag] && (r.state.Load()|r.shared.Load())&payloadMask != 0 {
			l.table.changed.set(i)
		}
	}
}

func (l *Link) sharedTags() map[uint64]bool {
	l.table.mu.RLock()
	defer l.table.mu.RUnlock()
	shared := make(map[uint64]bool)
	for tag, limit := range l.table.limits {
		shared[tag] = limit.mode != Local
	}
	for tag, gauge := range l.table.gauges {
		shared[tag] = gauge.mode != Local && gauge.max > 0
	}
	return shared
}

func (l *Limit) report(r ref, k Key, now Instant) (Report, bool) {
	// The tally is read first, so that the view holds every admission in it.
	word, tallied := r.load(&r.shared)
	state, ok := r.load(&r.state)
	index, _ := l.table.index(r.cell)
	report := Report{
		Name: l.spec.Name, Series: l.tag, Key: k, Capacity: l.capacity, Refill: l.spec.Rate.Count, Strict: l.mode == Strict,
		Incarnation: uint16(index%shardCells)<<8 | uint16(r.stamp>>56),
		Own:         uint32(tally(word).own()), Confirmed: uint32(tally(word).confirmed()),
		ref: r, limit: l,
	}
	if l.kind == kindBucket {
		report.Shape, report.Period, report.View.Time = shapeBucket, l.interval, bucketFull(state, now)
		return report, ok && tallied
	}
	switch l.spec.Algorithm {
	case FixedWindow:
		report.Shape = shapeFixed
	case IntervalBucket:
		report.Shape = shapeInterval
	default:
		report.Shape = shapeSliding
	}
	w := l.readWindow(r, state&payloadMask, l.tickOf(now))
	report.Period, report.Tick = l.tick*time.Duration(l.period), l.tick
	report.View = Level{l.timeOf(w.start), w.count, w.previous}
	return report, ok && tallied
}

func (c *Concurrency) report(r ref, k Key, now Instant) (Report, bool) {
	state, ok := r.load(&r.state)
	return Report{
		Name: c.spec.Name, Series: c.tag, Key: k, Shape: shapeGauge, Capacity: c.max,
		View: Level{Time: now, Count: totalHeld(state)},
		ref:  r, gauge: c,
	}, ok
}
