package fair

import (
	"sync"
	"time"

	"seawall/counters"
)

const (
	// A queue that has not emptied for standingAfter serves a stranger's newest request first, as the
	// oldest have been given up on. After overloadAfter, or with that much work for every seat, it is
	// an overload, which ends once there has been no such queue for calmAfter.
	standingAfter = 200 * time.Millisecond
	overloadAfter = time.Second
	calmAfter     = 10 * time.Second
)

// Auto in place of a number of seats finds one from the upstream's latency.
const Auto = -1

// Request is what the gate knows of a request.
type Request struct {
	// Address earns standing; Client is the same, or a verified user.
	Address, Client, Subnet, Tenant counters.Key
	Route                           int
	// Kind is shared by requests that probably cost the same.
	Kind uint64
	// Vouched gives standing: a verified token, a solved challenge or the allow list.
	Vouched bool
	// Suspect takes it away.
	Suspect bool
}

type ticketState uint8

const (
	outside ticketState = iota
	queued
	seated
)

// Ticket is a request's place at the gate. Its owner fills in Request; Leave readies it for reuse.
type Ticket struct {
	Request
	// Waker is called, from any goroutine, when a queued request gets its seat.
	Waker counters.Waker

	state    ticketState
	good     bool
	calm     bool
	seatedAt counters.Instant
	// cost is the usual one of its kind; weight is what it adds to the governor's work in flight.
	cost, weight time.Duration
	// charged is set once cost is on the accounts; leaf is the client's node if the request queued.
	charged bool
	leaf    *node
	// surge is demand over habit; inLane is one more than the index in the lane of the steady.
	surge  float64
	inLane int
	byLane bool
	// favoured marks requests that a flood from the same subnet should not hold up: the vouched among those
	// in good standing, and strangers whose kind is no part of a flood. They get an account of their own and
	// win ties. A share of their own, higher in the tree, would all go to one heavy client.
	favoured bool
	// The links are in the leaf's line while queued, and in the list of seated tickets afterwards.
	older, newer *Ticket
}

// Stranger reports whether the request entered without good standing.
func (t *Ticket) Stranger() bool { return !t.good }

// UsualEnd returns when the upstream is likely to have finished a request that has a seat.
func (t *Ticket) UsualEnd() counters.Instant { return t.seatedAt.Add(min(t.cost, erraticAbove)) }

// Gate holds the seats of one upstream.
type Gate struct {
	mu      sync.Mutex
	seats   int
	auto    *governor
	seated  line
	taken   int
	waiting int
	// waitingWork is the usual cost of those that wait.
	waitingWork time.Duration

	tree      tree
	costs     costTable
	regulars  regulars
	habits    habits
	longTaken int

	// queueSince is when the queue last stopped being empty.
	queueSince counters.Instant
	// An overload began at overloadSince and lasts until overloadUntil.
	overloadSince, overloadUntil counters.Instant
	earlierOverloads             time.Duration
	// turnedAwayUntil is when the seats would have finished the requests that Overloaded was asked about.
	turnedAwayUntil counters.Instant
}

// SetSeats sets a positive number of seats, or Auto. What the gate has learned stays.
func (g *Gate) SetSeats(seats int, now counters.Instant) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case seats != Auto:
		g.auto = nil
		for t := g.seated.oldest; t != nil; t = t.newer {
			t.weight = 0
		}
	case g.auto == nil:
		g.auto = &governor{}
	}
	g.seats = seats
	g.fillSeats(now)
}

func (g *Gate) hasRoom() bool {
	if g.auto != nil {
		return g.auto.hasRoom(g.taken)
	}
	return g.taken < g.seats
}

// Enter seats a request or queues it. Either way its owner must call Leave.
func (g *Gate) Enter(t *Ticket, now counters.Instant) (hasSeat bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	t.cost = g.costs.usual(t.Kind)
	if g.auto != nil {
		g.auto.arrive(g, t.cost, now)
		g.fillSeats(now)
	}
	if g.hasRoom() {
		t.calm = now >= g.overloadUntil
		if t.good = t.calm || g.hasStanding(&t.Request, now); !t.calm {
			g.habits.judge(t, now, g.calmTime(now))
			g.tree.charge(t, t.cost, now)
		}
		g.seat(t, now)
		return true
	}
	if g.waiting == 0 {
		g.queueSince = now
	}
	g.waiting++
	g.waitingWork += t.cost
	g.noteQueue(now)
	t.state, t.calm, t.good = queued, false, g.hasStanding(&t.Request, now)
	g.habits.judge(t, now, g.calmTime(now))
	g.tree.add(t, now)
	return false
}

// Seated reports whether a queued request has got its seat.
func (g *Gate) Seated(t *Ticket) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return t.state == seated
}

// Leave gives up a seat or a place in the queue. Answered says that the seat was held until the
// upstream's reply, so that the time is a true cost.
func (g *Gate) Leave(t *Ticket, answered bool, now counters.Instant) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch t.state {
	case queued:
		g.noteQueue(now)
		g.waiting--
		g.waitingWork -= t.cost
		g.tree.remove(t)
	case seated:
		g.unseat(t, answered, now)
	}
	*t = Ticket{}
	g.fillSeats(now)
}

func (g *Gate) unseat(t *Ticket, answered bool, now counters.Instant) {
	held := max(now.Sub(t.seatedAt), minCost)
	g.seated.remove(t)
	if g.taken--; g.auto != nil {
		if answered {
			g.auto.complete(g, t, held, now)
		}
		g.auto.depart(t)
	}
	if t.charged {
		// Hanging up early refunds nothing, as the upstream works on.
		if difference := held - t.cost; answered || difference > 0 {
			g.tree.charge(t, difference, now)
		}
		g.tree.release(t)
	}
	if !answered {
		return
	}
	congested := g.auto != nil && g.auto.congested(now)
	g.costs.learn(t.Kind, held, congested)
	if t.calm && !congested {
		g.regulars.served(t.Address, now)
		g.habits.learn(t, g.calmTime(now))
	}
}

func (g *Gate) seat(t *Ticket, now counters.Instant) {
	t.state, t.seatedAt = seated, now
	g.seated.add(t)
	if g.taken++; g.auto != nil {
		g.auto.dispatch(t, g.costs.fastest(t.Kind), now)
	}
}

func (g *Gate) fillSeats(now counters.Instant) {
	for g.waiting > 0 && g.hasRoom() {
		g.noteQueue(now)
		t := g.tree.next(now.Sub(g.queueSince) >= standingAfter, now)
		g.waiting--
		g.waitingWork -= t.cost
		g.seat(t, now)
		t.Waker.Wake()
	}
}

// noteQueue is called while the queue is not empty.
func (g *Gate) noteQueue(now counters.Instant) {
	if age := now.Sub(g.queueSince); age < standingAfter || age < overloadAfter && g.waitingWork/g.breadth() < overloadAfter {
		return
	}
	if now >= g.overloadUntil {
		g.earlierOverloads += g.overloadUntil.Sub(g.overloadSince)
		g.overloadSince = g.queueSince
	}
	g.overloadUntil = now.Add(calmAfter)
}

func (g *Gate) hasStanding(r *Request, now counters.Instant) bool {
	return r.Vouched || !r.Suspect && g.regulars.knownAt(r.Address, g.standingTime(now))
}

// standingTime stands still during an overload.
func (g *Gate) standingTime(now counters.Instant) counters.Instant {
	if now < g.overloadUntil {
		return g.overloadSince
	}
	return now
}

// calmTime leaves all overloads out, so that habits outlast one wave of an attack and serve in the next.
func (g *Gate) calmTime(now counters.Instant) counters.Instant {
	return now.Add(-g.earlierOverloads - min(now, g.overloadUntil).Sub(g.overloadSince))
}

// HasStanding reports whether a request would queue among those in good standing.
func (g *Gate) HasStanding(r *Request, now counters.Instant) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.hasStanding(r, now)
}

// breadth is the number of requests that the upstream works on at once, as a divisor of time.
func (g *Gate) breadth() time.Duration {
	if g.auto != nil {
		return time.Duration(max(g.taken, autoFloor))
	}
	return time.Duration(g.seats)
}

// Overloaded is asked by a caller that turns the request away if the answer is yes. Such requests
// empty the queue, so the overload lasts for as long as they alone would fill the seats. The answer is
// no while nobody waits, as the upstream would then stand idle.
func (g *Gate) Overloaded(r *Request, now counters.Instant) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if now >= g.overloadUntil {
		return false
	}
	work := g.costs.usual(r.Kind) / g.breadth()
	g.turnedAwayUntil = min(max(g.turnedAwayUntil, now).Add(work), now.Add(2*overloadAfter))
	if g.turnedAwayUntil.Sub(now) >= overloadAfter {
		g.overloadUntil = now.Add(calmAfter)
	}
	return g.waiting > 0
}

// EnterLong takes a place in the budget for long polls and streams, which has no queue. A quarter of
// it is kept for clients in good standing. A true answer needs a LeaveLong.
func (g *Gate) EnterLong(r *Request, budget int, now counters.Instant) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if budget > 0 && (g.longTaken >= budget || g.longTaken >= budget-budget/4 && !g.hasStanding(r, now)) {
		return false
	}
	g.longTaken++
	return true
}

// LeaveLong gives that place back.
func (g *Gate) LeaveLong() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.longTaken--
}

// Load is a gate's state at one moment.
type Load struct {
	// Seats is 0 while Auto holds nothing back.
	Seats, Taken, Queued, Long int
	Overloaded                 bool
}

// Load returns the gate's state.
func (g *Gate) Load(now counters.Instant) Load {
	g.mu.Lock()
	defer g.mu.Unlock()
	load := Load{Seats: g.seats, Taken: g.taken, Queued: g.waiting, Long: g.longTaken, Overloaded: now < g.overloadUntil}
	if g.auto != nil {
		if load.Seats = 0; g.auto.limit != 0 {
			load.Seats = max(g.taken, autoFloor)
		}
	}
	return load
}
