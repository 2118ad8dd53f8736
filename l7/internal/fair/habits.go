package fair

import (
	"container/heap"
	"time"

	"seawall/counters"
)

const (
	habitHalfLife, demandHalfLife = 10 * time.Second, 2 * time.Second
	// steadyUpTo is the most that a steady client asks for, as a multiple of its habit. It allows for a dear request now and then.
	steadyUpTo = 5
	// These two accounts sum the demand of strangers.
	allSteady, allSurging = 1, 2<<32 | 2
)

// habits compares what a client asks for with what it used in calm times. Least use alone would put a
// busy regular behind thousands of bots that have standing. But to overload an upstream that coped
// before, the bots must leave their habits, and the regular need not. A stranger has no habit, and is
// judged by that of the kind of request that it makes.
type habits struct {
	calm, demand recentUse
}

func (h *habits) learn(t *Ticket, calmTime counters.Instant) {
	h.calm.advance(calmTime, habitHalfLife)
	h.calm.add(t.Client.Hash(), t.cost)
	h.calm.add(t.Kind, t.cost)
}

// judge counts a request, and sets its surge and its favour.
func (h *habits) judge(t *Ticket, now, calmTime counters.Instant) {
	h.calm.advance(calmTime, habitHalfLife)
	h.demand.advance(now, demandHalfLife)
	account := t.Kind
	if t.good {
		account = t.Client.Hash()
	}
	h.demand.add(account, t.cost)
	t.surge = h.demand.rate(account, demandHalfLife) / h.calm.rate(account, habitHalfLife)
	switch {
	case t.good:
		t.favoured = t.Vouched
	case t.steady():
		h.demand.add(allSteady, t.cost)
		t.favoured = true
	default:
		// Rare pages have no habit either, and must not pay for a rush on the usual ones.
		h.demand.add(allSurging, t.cost)
		t.favoured = h.demand.of(allSurging) < h.demand.of(allSteady)
	}
}

func (t *Ticket) steady() bool { return t.surge <= steadyUpTo }

// lane is a second way out of the tree for steady clients, the steadiest first. It gets at most half
// of the time of those in good standing, so a heavy habit cannot shut out a light client that has none.
type lane struct {
	tickets []*Ticket
	// lead is how much more time the lane has had than the tree.
	lead time.Duration
}

func (l *lane) offer(t *Ticket) {
	if t.good && t.steady() {
		heap.Push(l, t)
	}
}

func (l *lane) remove(t *Ticket) {
	if t.inLane != 0 {
		heap.Remove(l, t.inLane-1)
	}
}

// choose returns the tree's candidate, or the lane's own if it is its turn.
func (l *lane) choose(candidate *Ticket) *Ticket {
	if l.lead > 0 {
		l.lead -= candidate.cost
	} else if len(l.tickets) > 0 {
		candidate = l.tickets[0]
		candidate.byLane, l.lead = true, l.lead+candidate.cost
	}
	return candidate
}

func (l *lane) Len() int { return len(l.tickets) }

func (l *lane) Less(i, j int) bool { return l.tickets[i].surge < l.tickets[j].surge }

func (l *lane) Swap(i, j int) {
	l.tickets[i], l.tickets[j] = l.tickets[j], l.tickets[i]
	l.tickets[i].inLane, l.tickets[j].inLane = i+1, j+1
}

func (l *lane) Push(item any) {
	t := item.(*Ticket)
	l.tickets = append(l.tickets, t)
	t.inLane = len(l.tickets)
}

func (l *lane) Pop() any {
	last := len(l.tickets) - 1
	t := l.tickets[last]
	l.tickets[last], l.tickets = nil, l.tickets[:last]
	t.inLane = 0
	return t
}
