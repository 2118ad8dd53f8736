package counters

import (
	"math/bits"
	"time"
)

const (
	shardCells = 16 // the bound of every probe
	// Quotas within a shard. Slots are never evicted, so past theirs a newcomer's slots go to the overflow.
	// Past the quota of spent limits or of bans, the coldest of that class is evicted.
	slotQuota   = 12
	sparedQuota = 8

	overflowShards = 256
	overflowGroups = 1024 // keys that find no room share this many cells for each limit

	maxInsertTries = 32
)

type shard [shardCells]cell

// series is all the cells of one limit.
type series struct {
	tag uint64
	// Cells store wrapping times. One that has been dead for this long is made afresh before they could mislead.
	// Zero means never.
	staleAfter time.Duration
}

func (s series) isStale(c *cell, now Instant) bool {
	return s.staleAfter != 0 && now.Sub(life(c.life.Load()).until()) > s.staleAfter
}

// hash is the xxhash of three little-endian words. It is written out to keep them in registers.
func (t *Table) hash(tag uint64, k Key) uint64 {
	const (
		prime1, prime2, prime3 = 0x9e3779b185ebca87, 0xc2b2ae3d27d4eb4f, 0x165667b19e3779f9
		prime4, prime5         = 0x85ebca77c2b2ae63, 0x27d4eb2f165667c5
	)
	mix := func(h, word uint64) uint64 {
		return bits.RotateLeft64(h^bits.RotateLeft64(word*prime2, 31)*prime1, 27)*prime1 + prime4
	}
	h := mix(mix(mix(prime5+24, tag^t.seed), k.hi), k.lo)
	h = (h ^ h>>33) * prime2
	h = (h ^ h>>29) * prime3
	return h ^ h>>32
}

func shardOf(shards []shard, hash uint64) *shard {
	i, _ := bits.Mul64(hash, uint64(len(shards)))
	return &shards[i]
}

// find probes from the cell that the hash picks. Cells never become unused again, so an unused one ends the probe.
func (sh *shard) find(hash, tag uint64, k Key) (ref, bool) {
	for i := range uint64(shardCells) {
		c := &sh[(hash+i)%shardCells]
		state := c.state.Load()
		if state == 0 {
			break
		}
		if state&liveBit != 0 && c.holds(tag, k) {
			return ref{c, state &^ payloadMask}, true
		}
	}
	return ref{}, false
}

// lookup returns the key's own cell, if it has one.
func (t *Table) lookup(s series, k Key, now Instant) (ref, bool) {
	hash := t.hash(s.tag, k)
	r, ok := shardOf(t.shards, hash).find(hash, s.tag, k)
	return r, ok && !s.isStale(r.cell, now)
}

// obtain returns the key's own cell, making it with the state fresh if need be. It fails when there is no room.
func (t *Table) obtain(s series, k Key, fresh uint64, now Instant) (ref, bool) {
	return t.obtainIn(t.shards, s, k, fresh, now)
}

// obtainOrShare is obtain, but falls back on the overflow cell that the key shares with others.
// If there is none either, r has no cell.
func (t *Table) obtainOrShare(s series, k Key, fresh uint64, now Instant) (r ref, own bool) {
	if r, ok := t.obtain(s, k, fresh, now); ok {
		return r, true
	}
	t.overflowed.Add(1)
	r, _ = t.obtainIn(t.overflow, s, Key{lo: t.hash(s.tag, k) % overflowGroups}, fresh, now)
	return r, false
}

func (t *Table) obtainIn(shards []shard, s series, k Key, fresh uint64, now Instant) (ref, bool) {
	hash := t.hash(s.tag, k)
	sh := shardOf(shards, hash)
	for range maxInsertTries {
		if r, ok := sh.find(hash, s.tag, k); ok {
			state, same := r.load(&r.state)
			if same && !s.isStale(r.cell, now) {
				return r, true
			}
			if same {
				r.vacate(r.stamp | state)
			}
			continue
		}
		victim, seen, inUse := sh.victim(hash, kind(s.tag), now)
		if victim == nil {
			break
		}
		generation := seen&generationMask + generationStep
		if !victim.state.CompareAndSwap(seen, generation|claimed+uint64(t.column)) {
			continue
		}
		if inUse {
			t.evicted.Add(1)
		}
		r := ref{victim, generation | liveBit}
		r.write(s.tag, k, now)
		victim.state.Store(generation | pending)
		if sh.hasTwin(hash, victim, s.tag, k) {
			victim.vacate(generation | pending)
		} else if victim.state.CompareAndSwap(generation|pending, r.stamp|fresh) {
			return r, true
		}
	}
	return ref{}, false
}

func (r ref) write(tag uint64, k Key, now Instant) {
	r.tag.Store(tag)
	r.hi.Store(k.hi)
	r.lo.Store(k.lo)
	r.life.Store(r.stamp | uint64(newLife(ordinary, 1, now.Add(lifeSlack))))
	r.shared.Store(r.stamp)
	r.extra.Store(r.stamp)
	r.refusals.Store(r.stamp)
}

// hasTwin reports whether another live cell holds the key, and cancels any that is about to.
// Of two inserters at least one sees the other, since each is pending before it looks.
func (sh *shard) hasTwin(hash uint64, own *cell, tag uint64, k Key) bool {
	for i := range uint64(shardCells) {
		c := &sh[(hash+i)%shardCells]
		for c != own {
			state := c.state.Load()
			if state == 0 {
				return false
			}
			if state&liveBit == 0 && state&payloadMask != pending || !c.holds(tag, k) {
				break
			}
			if state&liveBit != 0 {
				return true
			}
			if c.vacate(state) {
				break
			}
		}
	}
	return false
}

// victim picks the cell for a newcomer, and returns it with the state that it was judged by.
// inUse says that its occupant still counted for something.
func (sh *shard) victim(hash uint64, newcomer kind, now Instant) (c *cell, seen uint64, inUse bool) {
	type candidate struct {
		cell  *cell
		state uint64
		life  life
	}
	var (
		idle    candidate
		coldest [classes]candidate
		count   [classes]int
		held    int
	)
	for i := range uint64(shardCells) {
		c := &sh[(hash+i)%shardCells]
		state := c.state.Load()
		live, payload := state&liveBit != 0, state&payloadMask
		l := life(c.life.Load() & payloadMask)
		switch {
		case !live && payload >= claimed:
		case live && payload != 0 && kind(c.tag.Load()) == kindSlots:
			held++
		case !live && payload != pending || l.until() < now:
			if newcomer != kindSlots { // slots must see the whole shard, for their quota
				return c, state, false
			}
			if idle.cell == nil {
				idle = candidate{c, state, l}
			}
		default:
			class := l.class()
			count[class]++
			if count[class] == 1 || l < coldest[class].life {
				coldest[class] = candidate{c, state, l}
			}
		}
	}
	chosen := coldest[ordinary]
	switch {
	case newcomer == kindSlots && held >= slotQuota:
		return nil, 0, false
	case idle.cell != nil:
		return idle.cell, idle.state, false
	case count[spent] > sparedQuota:
		chosen = coldest[spent]
	case count[banned] > sparedQuota:
		chosen = coldest[banned]
	}
	return chosen.cell, chosen.state, true
}
