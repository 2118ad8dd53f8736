package counters

import (
	"time"

	"seawall/shm"
)

// The state of a slots cell is one count for each column, so that a survivor can clear those of a dead process.
const (
	heldBits = payloadBits / shm.Columns
	maxHeld  = 1<<heldBits - 1 // past this, a process admits a key's further slots without counting them
)

func totalHeld(state uint64) (total int64) {
	for column := range shm.Columns {
		total += int64(state >> (column * heldBits) & maxHeld)
	}
	return total
}

// Slot is one unit of something that a client may hold only so many of. The zero Slot releases nothing.
type Slot struct {
	cell  *cell
	stamp uint64       // the cell's, plus the shift of this process's column
	owner *Concurrency // set if other nodes are to hear of the release
}

// hold adds one slot to a cell whose state was seen. The Slot is zero if the column is at its cap.
func (t *Table) hold(r ref, seen uint64) (Slot, bool) {
	shift := t.column * heldBits
	if seen>>shift&maxHeld == maxHeld {
		return Slot{}, true
	}
	return Slot{cell: r.cell, stamp: r.stamp | uint64(shift)}, r.swap(&r.state, seen, seen+1<<shift)
}

// AcquireSlot takes one of the key's max connection slots on this node. A max of zero or less means no limit.
func (t *Table) AcquireSlot(k Key, max int, now Instant) (Slot, bool) {
	if max <= 0 {
		return Slot{}, true
	}
	for {
		r, _ := t.obtainOrShare(t.slots, k, 0, now)
		if r.cell == nil {
			return Slot{}, true
		}
		state, ok := r.load(&r.state)
		if !ok {
			continue
		}
		if totalHeld(state) >= int64(max) {
			return Slot{}, false
		}
		if slot, ok := t.hold(r, state); ok {
			return slot, true
		}
	}
}

// Release gives the slot back. Call it once.
func (s Slot) Release() {
	if s.cell == nil {
		return
	}
	r, shift := ref{s.cell, s.stamp &^ payloadMask}, s.stamp&63
	for {
		state, ok := r.load(&r.state)
		if !ok || state>>shift&maxHeld == 0 {
			return
		}
		if r.swap(&r.state, state, state-1<<shift) {
			if s.owner != nil {
				s.owner.noteChange(r, totalHeld(state)-1)
			}
			return
		}
	}
}

// ConcurrencySpec describes a limit on what a client has in progress at once.
type ConcurrencySpec struct {
	Name         string
	Max          int // 0 = off
	DryRun       bool
	Sync         SyncMode
	OnRedisError FailMode
}

// Concurrency is a handle on such a limit. Its cells keep the count last reported to Redis in shared,
// and in extra the other nodes' count (heldBits) under the coarse, wrapping time at which it was learned.
type Concurrency struct {
	table *Table
	series
	sharing
	max  int64
	runs runs
	spec ConcurrencySpec
}

const (
	// The other nodes' count refuses a caller that can wait only while it is this fresh.
	elsewhereFresh = 10 * time.Millisecond
	// It refuses one that cannot wait for this long.
	elsewhereLease = 2 * time.Second
	// A shared cell is kept for this long after its last use, to remember it and to report the release.
	gaugeLinger = time.Minute
)

// Concurrency returns a handle. Its slots are found by Name and DryRun.
func (t *Table) Concurrency(spec ConcurrencySpec) *Concurrency {
	c := &Concurrency{
		table:   t,
		series:  series{tag: newTag(kindSlots, spec.Name, spec.DryRun)},
		sharing: newSharing(spec.Sync, spec.OnRedisError, spec.DryRun, int64(spec.Max)),
		max:     int64(spec.Max),
		runs:    newRuns(Rate{1, time.Second}),
		spec:    spec,
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.gauges[c.tag] = c
	return c
}

// Acquire takes a slot if the Decision is Pass.
func (c *Concurrency) Acquire(k Key, now Instant) (Slot, Decision) { return c.decide(k, now, take) }

// Peek answers as Acquire would, and takes nothing. It never answers NeedRedis.
func (c *Concurrency) Peek(k Key, now Instant) Decision {
	_, d := c.decide(k, now, peek)
	return d
}

// AcquireUnsynced is Acquire for a caller that has waited SyncWait, or cannot wait. It follows OnRedisError.
func (c *Concurrency) AcquireUnsynced(k Key, now Instant) (Slot, Decision) {
	if c.max > 0 && c.linkOf(c.table) != nil && c.onError != FailLocal {
		return Slot{}, c.failed(c.max)
	}
	return c.decide(k, now, takeAnyway)
}

func (c *Concurrency) decide(k Key, now Instant, want intent) (Slot, Decision) {
	if c.max <= 0 {
		return Slot{}, Decision{}
	}
	link := c.linkOf(c.table)
	if link != nil && c.onError != FailLocal && !link.healthy.Load() {
		return Slot{}, c.failed(c.max)
	}
	for {
		r, ok := c.table.lookup(c.series, k, now)
		if !ok && want != peek {
			var own bool
			r, own = c.table.obtainOrShare(c.series, k, 0, now)
			ok = r.cell != nil
			if !own {
				link = nil
			}
		}
		if !ok {
			return Slot{}, Decision{Remaining: c.max - 1}
		}
		state, ok := r.load(&r.state)
		if !ok {
			continue
		}
		held := totalHeld(state)
		d := c.judge(r, link, held, now, want)
		if d.Outcome != Pass || want == peek {
			return Slot{}, d
		}
		if link != nil {
			r.keep(ordinary, heatOf(held+1), now.Add(gaugeLinger), now)
		}
		if slot, ok := c.table.hold(r, state); ok {
			if link != nil {
				slot.owner = c
				c.noteChange(r, held+1)
			}
			return slot, d
		}
	}
}

func (c *Concurrency) judge(r ref, link *Link, held int64, now Instant, want intent) Decision {
	if held >= c.max {
		return c.refusal(r, now)
	}
	if link == nil {
		return Decision{Remaining: c.max - held - 1}
	}
	elsewhere, age := r.elsewhere(now)
	waits := want <= take && c.mayWait && link.healthy.Load()
	if held+elsewhere >= c.max {
		if age <= elsewhereFresh {
			return c.refusal(r, now)
		}
		link.markUrgent(r.cell)
		if !waits && age <= elsewhereLease {
			return c.refusal(r, now)
		}
		if waits && c.mode == Async {
			return Decision{Outcome: Unsynced}
		}
		elsewhere = 0
	}
	remaining := c.max - held - elsewhere
	switch {
	case waits && c.mode == Strict && want == take:
		return Decision{Outcome: NeedRedis}
	case waits && c.mode == Async && c.pastShare(link, held-int64(r.shared.Load()&payloadMask), remaining):
		link.markUrgent(r.cell)
		return Decision{Outcome: Unsynced}
	}
	return Decision{Remaining: remaining - 1}
}

func (c *Concurrency) refusal(r ref, now Instant) Decision {
	first, _ := c.runs.refuse(r, now, now)
	return Decision{Outcome: Refuse, First: first, RetryAfter: time.Second}
}

// elsewhere is the other nodes' count, and how old that is.
func (r ref) elsewhere(now Instant) (int64, time.Duration) {
	word := r.loadOrZero(&r.extra)
	age := signed(now.coarse()-word>>heldBits, payloadBits-heldBits) << coarseShift
	return int64(word & maxHeld), time.Duration(age)
}

func (c *Concurrency) noteChange(r ref, held int64) {
	link := c.table.link.Load()
	if link == nil {
		return
	}
	link.markChanged(r.cell)
	if change := held - int64(r.shared.Load()&payloadMask); max(change, -change) >= c.urgentFrom {
		link.markUrgent(r.cell)
	}
}
