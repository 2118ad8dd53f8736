package counters

import (
	"fmt"
	"math/bits"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
)

// cell is one cache line. Each word but tag, hi and lo is a stamp over a payload:
//
//	generation (8 bits) | live (1) | payload (55)
//
// What the payloads of state, shared, extra and refusals mean depends on the tag's kind.
type cell struct {
	state    atomic.Uint64
	tag      atomic.Uint64
	hi, lo   atomic.Uint64
	life     atomic.Uint64
	shared   atomic.Uint64
	extra    atomic.Uint64
	refusals atomic.Uint64
}

const (
	payloadBits    = 55
	payloadMask    = 1<<payloadBits - 1
	liveBit        = 1 << payloadBits
	generationStep = 1 << 56
	generationMask = 0xff << 56
)

// The payload of the state of a cell that is not live. Only a cell that was never used has a state of zero.
const (
	vacant  = 1
	pending = 2 // written, but not yet known to have no twin
	claimed = 4 // being written; the writer's column is added
)

// kind is the low byte of a tag.
type kind uint8

const (
	kindBucket kind = iota + 1
	kindSteps
	kindSliding
	kindSlots
	kindRisk
	kindScore
	kindValues
	kindTerms
)

// newTag identifies what a cell counts. It is the same in every process and on every node.
func newTag(k kind, identity ...any) uint64 {
	return xxhash.Sum64String(fmt.Sprintf("%#v", identity))<<8 | uint64(k)
}

// ref is a cell in one generation. Once the cell passes to another key, all loads and swaps through it fail.
type ref struct {
	*cell
	stamp uint64
}

func (r ref) load(word *atomic.Uint64) (payload uint64, ok bool) {
	payload = word.Load() ^ r.stamp
	return payload, payload <= payloadMask
}

// loadOrZero takes a cell that is gone for an empty one.
func (r ref) loadOrZero(word *atomic.Uint64) uint64 {
	if payload, ok := r.load(word); ok {
		return payload
	}
	return 0
}

func (r ref) swap(word *atomic.Uint64, old, payload uint64) bool {
	return word.CompareAndSwap(r.stamp|old, r.stamp|payload)
}

// update applies change to a word until that succeeds or the cell is gone.
func (r ref) update(word *atomic.Uint64, change func(old uint64) uint64) bool {
	for {
		old, ok := r.load(word)
		if !ok {
			return false
		}
		if next := change(old); next == old || r.swap(word, old, next) {
			return true
		}
	}
}

// class says how a cell is spared when its shard is full.
type class uint8

const (
	ordinary class = iota
	spent          // its client is being refused
	banned
	classes
)

// life is all that an evictor needs to know: class (2 bits) | heat (6) | until (coarse).
// Past until, the cell is as good as empty. Within a class, the lowest life is the coldest.
type life uint64

const (
	maxHeat = 63
	// lifeSlack is added to each extension, so that a busy cell's life is written about once a second.
	lifeSlack = time.Second
)

func newLife(c class, heat uint8, until Instant) life {
	return life(uint64(c)<<(coarseBits+6) | uint64(heat)<<coarseBits | until.coarse())
}

func (l life) class() class   { return min(class(l>>(coarseBits+6)&3), banned) }
func (l life) heat() uint8    { return uint8(l>>coarseBits) & maxHeat }
func (l life) until() Instant { return fromCoarse(uint64(l)) }

func heatOf(count int64) uint8 { return uint8(bits.Len64(uint64(count))) & maxHeat }

// keep raises the cell's life to at least these values, and reports whether it had to.
func (r ref) keep(c class, heat uint8, until, now Instant) bool {
	l := life(r.life.Load())
	if l.until() >= until && l.heat() >= heat && l.class() >= c {
		return false
	}
	r.extend(c, heat, until, now)
	return true
}

func (r ref) extend(c class, heat uint8, until, now Instant) {
	r.update(&r.life, func(old uint64) uint64 {
		l := life(old)
		if l.until() < now {
			l = 0
		}
		return uint64(newLife(max(c, l.class()), max(heat, l.heat()), max(until.Add(lifeSlack), l.until())))
	})
}

// demote ends the cell's protection.
func (r ref) demote() {
	r.update(&r.life, func(old uint64) uint64 {
		return uint64(newLife(ordinary, life(old).heat(), life(old).until()))
	})
}

// read returns the cell's present occupant, if it has one.
func (c *cell) read() (r ref, tag uint64, k Key, ok bool) {
	r = ref{c, c.state.Load() &^ payloadMask}
	tag, k = c.tag.Load(), Key{c.hi.Load(), c.lo.Load()}
	_, same := r.load(&c.state)
	return r, tag, k, same && r.stamp&liveBit != 0
}

func (c *cell) holds(tag uint64, k Key) bool {
	return c.lo.Load() == k.lo && c.tag.Load() == tag && c.hi.Load() == k.hi
}

// vacate frees the cell if its state is still the one seen.
func (c *cell) vacate(seen uint64) bool {
	return c.state.CompareAndSwap(seen, seen&generationMask|vacant)
}
