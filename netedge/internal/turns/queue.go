// Package turns decides which TLS handshake is made next, and how much of a core handshakes may have.
// It touches no socket and reads no clock.
package turns

import (
	"container/list"
	"math/bits"
	"time"

	"seawall/counters"
)

// Lane is how much speaks for a client before any key is computed.
type Lane uint8

// The lanes, first to last.
const (
	// Returning holds a ticket from calm times.
	Returning Lane = iota
	// Known comes from a network that was here in calm times.
	Known
	Stranger
	// Heavy comes from an address that has many waiting, or that left its last handshake unfinished.
	Heavy
	lanes
)

const (
	// A lane takes so many turns in a row before those behind it get one, so that even a fleet with evidence starves nobody.
	turnsInARow = 7
	// Each lane has so many shares. Shapes that calm times have not seen fall into the first few, or a fleet would invent shapes to gain shares.
	shares, unfamiliarShares = 64, 8
	// A share is late once its oldest has waited so long.
	lateAfter = 500 * time.Millisecond
)

// Claim is a client's place among the others.
type Claim struct {
	Lane Lane
	// Shape is a hash of its fingerprint. Familiar is set if that has been seen in calm times.
	Shape    uint64
	Familiar bool
	// Ticketed is set for a ticket from this flood, which any bot can get. All who have one are one share.
	Ticketed bool
}

func (c Claim) share() uint64 {
	switch {
	case c.Ticketed:
		return shares - 1
	case c.Familiar:
		return unfamiliarShares + c.Shape%(shares-1-unfamiliarShares)
	}
	return c.Shape % unfamiliarShares
}

// Place is a client's in a Queue. Its zero value is outside.
type Place[T any] struct {
	Item    T
	Claim   Claim
	Since   counters.Instant
	element *list.Element
}

type share struct {
	places     list.List
	tookNewest bool
}

type lane struct {
	shares  [shares]share
	waiting uint64 // a bit for each share that is not empty
	last    int    // the share that had the last turn
	inARow  int
}

// Queue is ready at its zero value.
type Queue[T any] struct {
	lanes [lanes]lane
	size  int
}

// Len counts those who wait.
func (q *Queue[T]) Len() int { return q.size }

// Add takes a place whose Claim and Since are set, and stay as they are until it is removed.
func (q *Queue[T]) Add(p *Place[T]) {
	l, i := &q.lanes[p.Claim.Lane], p.Claim.share()
	p.element, l.waiting = l.shares[i].places.PushBack(p), l.waiting|1<<i
	q.size++
}

// Waits reports whether the place is in a queue.
func (p *Place[T]) Waits() bool { return p.element != nil }

// Remove does nothing to a place that is outside.
func (q *Queue[T]) Remove(p *Place[T]) {
	if p.element == nil {
		return
	}
	l, i := &q.lanes[p.Claim.Lane], p.Claim.share()
	l.shares[i].places.Remove(p.element)
	if l.shares[i].places.Len() == 0 {
		l.waiting &^= 1 << i
	}
	p.element = nil
	q.size--
}

// Take removes the place whose turn it is. The queue must not be empty.
func (q *Queue[T]) Take(now counters.Instant) *Place[T] {
	var chosen *lane
	for i := range q.lanes {
		l := &q.lanes[i]
		if l.waiting == 0 {
			continue
		}
		if chosen != nil && chosen.inARow < turnsInARow {
			chosen.inARow++
			break
		}
		if chosen != nil {
			chosen.inARow = 0
		}
		chosen = l
	}
	chosen.last = (chosen.last + 1 + bits.TrailingZeros64(bits.RotateLeft64(chosen.waiting, -chosen.last-1))) % shares
	s := &chosen.shares[chosen.last]
	p := s.places.Front().Value.(*Place[T])
	// A late share is served from both ends. The newest are still there to be answered, and
	// among the oldest are people, who wait longer than bots do.
	if s.tookNewest = !s.tookNewest && now.Sub(p.Since) >= lateAfter; s.tookNewest {
		p = s.places.Back().Value.(*Place[T])
	}
	q.Remove(p)
	return p
}
