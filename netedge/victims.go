package netedge

import (
	"math/bits"
	"sync/atomic"
	"time"

	"seawall/counters"
)

const (
	// progressStep is how many bytes make a connection that keeps us waiting count as moving again.
	progressStep = 2 << 10
	// stallAge is how long a connection must go without that progress to be the first choice for
	// eviction. It spares newcomers whose request is still on the wire.
	stallAge = 250 * time.Millisecond
	// tiers sorts stalled connections by how many their address holds: up to 8 (a browser), 32, 128, more.
	tiers = 4
)

// standing is what the choice of a victim knows of a connection.
type standing struct {
	moved      int64 // bytes moved when it last joined a stalled list
	stalled    bool
	counted    bool
	holdsSpool bool
}

// victims orders a loop's connections for eviction. Those whose request is at the upstream are in no list.
type victims struct {
	// stalled holds the connections that keep us waiting, by tier, and apart if they hold spool.
	stalled      [tiers][2]socketList
	queued, idle socketList
	// stalledBy counts stalled connections by hashed address. A collision overrates both addresses.
	stalledBy [1 << 15]uint16

	// shownRank and shownSince tell other loops what a newcomer could displace here.
	shownRank  atomic.Int32
	shownSince atomic.Int64
}

func (v *victims) countOf(c *Conn) *uint16 {
	return &v.stalledBy[c.key.Hash()%uint64(len(v.stalledBy))]
}

func (v *victims) remove(c *Conn) {
	if c.link.list == nil {
		return
	}
	if c.standing.counted {
		*v.countOf(c)--
	}
	c.standing.stalled, c.standing.counted = false, false
	c.unlink()
}

func (v *victims) addIdle(c *Conn, now counters.Instant) {
	v.remove(c)
	v.idle.add(&c.Socket, now)
}

// keepIn lists a connection as Queued or Idle. It keeps its place if it is so already.
func (v *victims) keepIn(awaited Awaited, c *Conn, now counters.Instant) {
	list := &v.idle
	if awaited == Queued {
		list = &v.queued
	}
	if c.link.list != list {
		v.remove(c)
		list.add(&c.Socket, now)
	}
}

func (c *Conn) moved() int64 { return c.received + c.sent + c.reader.acknowledged }

func (c *Conn) hasMoved() bool { return c.moved()-c.standing.moved >= progressStep }

// addStalled lists a connection that keeps us waiting. It keeps its place unless it has made progress.
func (v *victims) addStalled(c *Conn, now counters.Instant) {
	if c.standing.stalled && !c.hasMoved() {
		return
	}
	v.remove(c)
	if c.allowed {
		return
	}
	c.standing.stalled, c.standing.moved = true, c.moved()
	tier := 0
	if !c.trusted {
		count := v.countOf(c)
		// Connections spread evenly, so this loop sees its share of the address's.
		others := uint(*count) * uint(len(c.home.edge.loops))
		tier = min((bits.Len(others/8)+1)/2, tiers-1)
		*count++
		c.standing.counted = true
	}
	holder := 0
	if c.standing.holdsSpool {
		holder = 1
	}
	v.stalled[tier][holder].add(&c.Socket, now)
}

// stalest returns the oldest connection that has been stalled since the given time, from the
// highest tier that has one.
func (v *victims) stalest(since counters.Instant) (victim *Conn, tier int) {
	for tier = tiers - 1; tier >= 0; tier-- {
		oldest := v.stalled[tier][1].oldest
		if other := v.stalled[tier][0].oldest; other != nil && (oldest == nil || other.link.since < oldest.link.since) {
			oldest = other
		}
		if oldest != nil && oldest.link.since <= since {
			return oldest.owner, tier
		}
	}
	return nil, 0
}

// queuedLong spares a request that has only just queued. Or else, with idle connections in every
// other slot, each arrival would push out the stranger before it, and none would ever be served.
func (v *victims) queuedLong(now counters.Instant) bool {
	return v.queued.oldest != nil && v.queued.oldest.link.since <= now.Add(-stallAge)
}

// Ranks of a loop's best victim; a stalled one adds its tier.
const (
	rankNone = iota
	rankYoung
	rankIdle
	rankQueued
	rankStalled
)

func (v *victims) rank(now counters.Instant) int {
	if victim, tier := v.stalest(now.Add(-stallAge)); victim != nil {
		return rankStalled + tier
	}
	if v.queuedLong(now) {
		return rankQueued
	}
	if v.idle.oldest != nil {
		return rankIdle
	}
	if victim, _ := v.stalest(now); victim != nil || v.queued.oldest != nil {
		return rankYoung
	}
	return rankNone
}

func (v *victims) publish(now counters.Instant) {
	if rank := int32(v.rank(now)); rank != v.shownRank.Load() {
		v.shownRank.Store(rank)
	}
	since := Never
	if victim, _ := v.stalest(now); victim != nil {
		since = victim.link.since
	}
	if int64(since) != v.shownSince.Load() {
		v.shownSince.Store(int64(since))
	}
}

// publishedRank is rank for other loops. It allows for connections that aged while their loop slept.
func (v *victims) publishedRank(now counters.Instant) int {
	rank := int(v.shownRank.Load())
	if counters.Instant(v.shownSince.Load()) <= now.Add(-stallAge) {
		return max(rank, rankStalled)
	}
	return rank
}
