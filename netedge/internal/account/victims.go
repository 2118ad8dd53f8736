package account

import (
	"math/bits"
	"sync/atomic"
	"time"

	"seawall/counters"
)

const (
	// progressStep is how many bytes make a connection that keeps us waiting count as moving again.
	progressStep = 2 << 10
	// StallAge is how long a connection must go without that progress to be the first choice for
	// eviction. It spares newcomers whose request is still on the wire.
	StallAge = 250 * time.Millisecond
	// tiers sorts stalled connections by how many their address holds: up to 8 (a browser), 32, 128, more.
	tiers = 4
	// Candidates bounds how many connections of a list one eviction looks at.
	Candidates = 16
	// A flood is thick if it turns all of a loop's slots over within TurnoverWindow.
	TurnoverWindow = time.Second
)

// Victims orders a loop's connections for eviction. Those whose request is at the upstream are in no list.
type Victims struct {
	Loops int

	// stalled holds the connections that keep us waiting, by tier.
	stalled      [tiers]struct{ withSpool, others list }
	queued, idle list
	// stalledBy counts stalled connections by hashed address. A collision overrates both addresses.
	stalledBy [1 << 15]uint16

	// evicted counts the stalled connections evicted since evictedSince.
	evicted                  int32
	evictedSince, floodUntil counters.Instant

	// shownPriority and shownSince tell other loops what a newcomer could displace here.
	shownPriority atomic.Int32
	shownSince    atomic.Int64
}

func (v *Victims) countOf(a *Account) *uint16 {
	return &v.stalledBy[a.Key.Hash()%uint64(len(v.stalledBy))]
}

// StalledLike returns how many stalled connections the account's address has.
func (v *Victims) StalledLike(a *Account) int { return int(*v.countOf(a)) }

// Remove keeps a connection from being evicted.
func (v *Victims) Remove(a *Account) {
	if a.link.list == nil {
		return
	}
	if a.counted {
		*v.countOf(a)--
	}
	a.stalled, a.counted = false, false
	a.link.list.remove(a)
}

// AddIdle and AddQueued let a connection keep its place if it is in that list already.
func (v *Victims) AddIdle(a *Account, now counters.Instant)   { v.keepIn(&v.idle, a, now) }
func (v *Victims) AddQueued(a *Account, now counters.Instant) { v.keepIn(&v.queued, a, now) }

func (v *Victims) keepIn(l *list, a *Account, now counters.Instant) {
	if a.link.list != l {
		v.Remove(a)
		l.add(a, now)
	}
}

// HasMoved reports progress since the connection was listed as stalled. bytes is all that it has sent and received.
func (a *Account) HasMoved(bytes int64) bool {
	return bytes+a.Reader.Acknowledged-a.bytesListed >= progressStep
}

// Overdue reports whether the connection has been stalled for StallAge.
func (a *Account) Overdue(now counters.Instant) bool {
	return a.stalled && now.Sub(a.link.since) >= StallAge
}

// AddStalled lists a connection that keeps us waiting. It keeps its place unless it HasMoved.
func (v *Victims) AddStalled(a *Account, bytes int64, now counters.Instant) {
	if a.stalled && !a.HasMoved(bytes) {
		return
	}
	v.Remove(a)
	if a.Allowed {
		return
	}
	a.stalled, a.counted, a.bytesListed = true, !a.Trusted, bytes+a.Reader.Acknowledged
	tier := 0
	if a.counted {
		count := v.countOf(a)
		// Connections spread evenly, so this loop sees its share of the address's.
		tier = min((bits.Len(uint(*count)*uint(v.Loops)/8)+1)/2, tiers-1)
		*count++
	}
	if a.holdsSpool {
		v.stalled[tier].withSpool.add(a, now)
	} else {
		v.stalled[tier].others.add(a, now)
	}
}

func (v *Victims) HoldSpool(a *Account, holds bool) {
	if a.holdsSpool != holds {
		v.Remove(a)
		a.holdsSpool = holds
	}
}

// oldestStalled returns the oldest connection that has been stalled since the given time, from the highest tier that has one.
func (v *Victims) oldestStalled(since counters.Instant) (victim *Account, tier int) {
	for tier = tiers - 1; tier >= 0; tier-- {
		oldest := v.stalled[tier].withSpool.oldest
		if other := v.stalled[tier].others.oldest; other != nil && (oldest == nil || other.link.since < oldest.link.since) {
			oldest = other
		}
		if oldest != nil && oldest.link.since <= since {
			return oldest, tier
		}
	}
	return nil, 0
}

// OverdueStalled and the four methods after it each return a victim of one kind, or nil.
func (v *Victims) OverdueStalled(now counters.Instant) *Account {
	victim, _ := v.oldestStalled(now.Add(-StallAge))
	return victim
}

// Queued returns the longest queued, if it has waited for the given time.
func (v *Victims) Queued(waited time.Duration, now counters.Instant) *Account {
	return v.queued.find(1, now.Add(-waited), func(*Account) bool { return true })
}

func (v *Victims) Idle(fits func(*Account) bool) *Account {
	return v.idle.find(Candidates, never, fits)
}

// Young returns a stalled connection of any age that holds no spool.
func (v *Victims) Young(fits func(*Account) bool) (victim *Account) {
	for tier := tiers - 1; tier >= 0 && victim == nil; tier-- {
		victim = v.stalled[tier].others.find(Candidates, never, fits)
	}
	return victim
}

// WithSpool spares a reader between two acknowledgements, as a few honest downloads can fill the spool.
func (v *Victims) WithSpool(now counters.Instant, fits func(*Account) bool) (victim *Account) {
	stopped := func(a *Account) bool { return now >= a.Reader.movingUntil && fits(a) }
	for tier := tiers - 1; tier >= 0 && victim == nil; tier-- {
		victim = v.stalled[tier].withSpool.find(4*Candidates, now.Add(-StallAge), stopped)
	}
	return victim
}

// NoteEvicted counts the eviction of a stalled connection from a loop that has so many slots.
func (v *Victims) NoteEvicted(slots int32, now counters.Instant) {
	if now.Sub(v.evictedSince) > TurnoverWindow {
		v.evicted, v.evictedSince = 0, now
	}
	v.evicted++
	if v.evicted >= slots {
		v.evicted, v.evictedSince, v.floodUntil = 0, now, now.Add(TurnoverWindow)
	}
}

// SparesIdle is true in a thick flood, whose members are too young to be overdue and would displace every
// idle connection. Idle ones are spared only up to half of the slots, or bots could lock newcomers out with them.
func (v *Victims) SparesIdle(slots int32, now counters.Instant) bool {
	stalled, _ := v.oldestStalled(now)
	return now < v.floodUntil && v.idle.size <= slots/2 && stalled != nil
}

// Priority is how firmly a connection keeps its slot. Each tier lowers that of a stalled one further.
type Priority int32

const (
	atWork Priority = -iota
	young
	idle
	queued
	stalled
)

// Lowest returns the priority of the loop's best victim.
func (v *Victims) Lowest(now counters.Instant) Priority {
	if victim, tier := v.oldestStalled(now.Add(-StallAge)); victim != nil {
		return stalled - Priority(tier)
	}
	if v.Queued(StallAge, now) != nil {
		return queued
	}
	if v.idle.oldest != nil {
		return idle
	}
	if victim, _ := v.oldestStalled(now); victim != nil || v.queued.oldest != nil {
		return young
	}
	return atWork
}

// Publish writes only changes, as other loops share the cache line.
func (v *Victims) Publish(now counters.Instant) {
	if lowest := int32(v.Lowest(now)); lowest != v.shownPriority.Load() {
		v.shownPriority.Store(lowest)
	}
	since := never
	if victim, _ := v.oldestStalled(now); victim != nil {
		since = victim.link.since
	}
	if int64(since) != v.shownSince.Load() {
		v.shownSince.Store(int64(since))
	}
}

// Published is Lowest for other loops. It allows for connections that aged while their loop slept.
func (v *Victims) Published(now counters.Instant) Priority {
	lowest := Priority(v.shownPriority.Load())
	if counters.Instant(v.shownSince.Load()) <= now.Add(-StallAge) {
		return min(lowest, stalled)
	}
	return lowest
}
