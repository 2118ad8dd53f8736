package gate

import (
	"cmp"
	"sync"
	"time"

	"seawall/counters"
	"seawall/l7/internal/chain"
	"seawall/l7/internal/classifier"
	"seawall/l7/internal/ladder"
	"seawall/l7/internal/limiter"
	"seawall/l7/internal/scheduler"
)

// usualPatience stands in for a queue timeout that is off, where only a scale is needed.
const usualPatience = 2 * time.Second

// Settings may change at any time. What the gate has learned stays.
type Settings struct {
	// Seats is a positive number, or limiter.Auto.
	Seats int
	// Timeout is the longest wait for a seat, or 0 for none. Under the shield the ladder scales its waits by it.
	Timeout time.Duration
	Shield  bool
	// DryRun refuses a request at the timeout, and not when the ladder would.
	DryRun bool
}

// Request is what the gate knows of a request.
type Request struct {
	classifier.Evidence
	Tenant, Kind uint64
	Purpose      limiter.Purpose
	Route        int
	// Challengeable is set if the client may be offered a rung, should it be a stranger.
	Challengeable bool
	// Demoted gives it only the time that nobody else wants.
	Demoted bool
	// Agent describes the request's cohort. It is read only while the request waits.
	Agent []byte
}

type ticketState uint8

const (
	outside ticketState = iota
	queued
	seated
)

// Ticket is a request's place at the gate. Its owner fills in Request, and calls Leave after each Enter.
type Ticket struct {
	Request
	// Waker is called, from any goroutine, when a queued request gets its seat.
	Waker counters.Waker
	// Lag is how long the upstream's answer has waited for a busy proxy. Leave does not hold it against the upstream.
	Lag time.Duration

	state   ticketState
	rank    classifier.Rank
	entered counters.Instant
	cost    time.Duration
	// calm is set if it was seated at once outside an overload. It then has no place in the tree.
	calm bool
	crowding
	seat            limiter.Seat
	entry           scheduler.Entry[*Ticket]
	link, smallLink chain.Link[*Ticket]
}

// Rank returns the rank with which the request entered.
func (t *Ticket) Rank() classifier.Rank { return t.rank }

// Heavy reports whether the request met others at the gate, and its client alone asks for much.
func (t *Ticket) Heavy() bool { return t.heavy }

func (t *Ticket) forLimiter() *limiter.Request {
	return &limiter.Request{Kind: t.Kind, Purpose: t.Purpose, InCrowd: t.large}
}

func (t *Ticket) nextRung() ladder.Step {
	if !t.Challengeable || t.rank != classifier.Stranger {
		return ladder.Wait
	}
	return ladder.Next(t.Cookie.ID != 0, t.Work != 0)
}

// Gate holds the seats of one upstream.
type Gate struct {
	mu         sync.Mutex
	settings   Settings
	limiter    limiter.Limiter
	classifier *classifier.Classifier
	tree       scheduler.Tree[*Ticket]
	demand     demand
	pressure   pressure

	// queue holds all who wait, in their order of arrival. small holds those of them whose group is not large.
	queue, small chain.List[*Ticket]
	streams      int
	// turnedAway is the cohort of a request that was turned away at about turnedAwayAt.
	turnedAway   Cohort
	turnedAwayAt counters.Instant
}

// New returns a gate that has learned nothing.
func New(settings Settings) *Gate {
	g := &Gate{settings: settings, classifier: classifier.New(), demand: newDemand()}
	g.limiter.SetSeats(settings.Seats, !settings.Shield)
	return g
}

// Configure changes the settings.
func (g *Gate) Configure(settings Settings, now counters.Instant) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.settings = settings
	g.limiter.SetSeats(settings.Seats, !settings.Shield)
	g.advance(now)
}

func (g *Gate) patience() time.Duration { return cmp.Or(g.settings.Timeout, usualPatience) }

// Enter seats a request or queues it. The owner of a queued one calls Review at once.
func (g *Gate) Enter(t *Ticket, now counters.Instant) (hasSeat bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.admit(t, now) {
		return true
	}
	g.enqueue(t, now)
	return false
}

// admit seats a request that need not wait.
func (g *Gate) admit(t *Ticket, now counters.Instant) bool {
	g.advance(now)
	t.entered, t.crowding = now, crowding{large: t.Demoted}
	work := t.forLimiter()
	t.cost = g.limiter.Cost(work, now)
	needsNoSeat := g.limiter.NeedsNoSeat(work)
	t.calm = !g.pressure.overloaded(now) && (needsNoSeat || g.pressure.waiting == 0 && g.limiter.HasRoom(work, now))
	if t.calm {
		t.rank, _ = g.classifier.Rank(&t.Evidence, now)
		g.seat(t, now)
		return true
	}
	if needsNoSeat {
		t.cost = 0
	}
	g.place(t, now)
	hasRoom := needsNoSeat && !t.large || g.mayPass(t) && g.limiter.HasRoom(t.forLimiter(), now)
	if !hasRoom {
		return false
	}
	g.tree.Charge(&t.entry, t.cost, now)
	g.seat(t, now)
	return true
}

// mayPass reports whether nobody waits for the kind of room that the ticket would take. One that is quick, or of a kind
// that has not been timed, may find room where the first in line has found none.
func (g *Gate) mayPass(t *Ticket) bool {
	if t.large || g.settings.Seats > 0 {
		return g.pressure.waiting == 0
	}
	return true
}

func (g *Gate) enqueue(t *Ticket, now counters.Instant) {
	t.state, t.link.Item, t.smallLink.Item = queued, t, t
	g.queue.Add(&t.link)
	g.tree.Add(&t.entry, t, now)
	g.demand.unmet.Add(t.group, t.cost)
	t.queuedAt = g.demand.now
	g.pressure.join(t.cost, now)
	if !t.large {
		g.small.Add(&t.smallLink)
	}
	g.assess(now)
}

func (g *Gate) dequeue(t *Ticket) {
	g.queue.Remove(&t.link)
	g.tree.Remove(&t.entry)
	g.pressure.leave(t.cost)
	if !t.large {
		g.small.Remove(&t.smallLink)
	}
}

func (g *Gate) seat(t *Ticket, now counters.Instant) {
	t.state = seated
	g.limiter.Take(&t.seat, t.forLimiter(), now)
}

// advance brings the gate up to date, and gives free seats to those whose turn it is.
func (g *Gate) advance(now counters.Instant) {
	g.limiter.Review(g.pressure.degree(now), now)
	if g.pressure.waiting == 0 {
		g.pressure.growing = false
		return
	}
	g.demand.advance(g.limiter.Typical(), now)
	g.assess(now)
	for t := g.next(now); t != nil; t = g.next(now) {
		g.dequeue(t)
		g.demand.unmet.Withdraw(t.group, t.cost, g.demand.now.Sub(t.queuedAt))
		g.tree.Charge(&t.entry, t.cost, now)
		g.seat(t, now)
		t.Waker.Wake()
	}
}

// next returns a waiting ticket for which there is room, or nil.
func (g *Gate) next(now counters.Instant) *Ticket {
	if g.pressure.waiting == 0 {
		return nil
	}
	small := g.small.Oldest()
	roomForAll := g.limiter.HasRoom(&limiter.Request{InCrowd: true}, now)
	if !roomForAll && (small == nil || !g.limiter.HasRoom(small.Item.forLimiter(), now)) {
		return nil
	}
	// A short queue, or one left by a pause, is served in order: any other order would make some wait longer.
	t := g.queue.Oldest().Item
	if !g.settings.Shield && g.settings.Seats > 0 || g.pressure.contended(now) || t.Demoted {
		t = g.tree.Next()
	}
	if roomForAll || !t.large && g.limiter.HasRoom(t.forLimiter(), now) {
		return t
	}
	return small.Item
}

// Review says whether a queued request has got its seat, and if not what it does next. With ladder.Wait
// it is to ask again when it is woken, or at the time that is returned.
func (g *Gate) Review(t *Ticket, now counters.Instant) (hasSeat bool, step ladder.Step, again counters.Instant) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.advance(now)
	if t.state == seated {
		t.seat.Begin(now) // its owner has only now heard of it
		return true, ladder.Wait, now
	}
	wasLarge := t.large
	g.weigh(t, now)
	if t.large && !wasLarge {
		g.small.Remove(&t.smallLink)
	}
	step, wait := g.nextStep(t, now.Sub(t.entered), now)
	return false, step, now.Add(wait)
}

func (g *Gate) nextStep(t *Ticket, waited time.Duration, now counters.Instant) (ladder.Step, time.Duration) {
	timeout := g.settings.Timeout
	if !g.settings.Shield || g.settings.DryRun && timeout > 0 && waited >= timeout {
		// The limiter acts only when it is called, so those who wait look in now and then.
		wait := g.patience() / 4
		if timeout > 0 && waited >= timeout {
			return ladder.Refuse, 0
		} else if timeout > 0 {
			wait = min(wait, timeout-waited)
		}
		return ladder.Wait, wait
	}
	waiter := ladder.Waiter{
		Waited: waited, Cost: g.limiter.Cost(t.forLimiter(), now), Patience: g.patience(), Unsafe: t.Unsafe,
		Overloaded: g.pressure.overloaded(now), InCrowd: t.inCrowd, Crowd: t.entry.Penalty, Hopeless: t.hopeless,
	}
	// A session that has not been judged yet may be a member's.
	if t.inCrowd || !t.Session {
		waiter.Rung = t.nextRung()
	}
	step, wait := ladder.Decide(waiter)
	switch {
	case step == ladder.Refuse && timeout == 0:
		return ladder.Wait, g.patience()
	case step == ladder.Refuse && g.settings.DryRun && waited < timeout:
		return ladder.Wait, timeout - waited
	case g.settings.DryRun && timeout > 0:
		wait = min(wait, timeout-waited)
	}
	return step, wait
}

// Leave gives up a seat or a place in the queue. Answered says that the seat was held until the
// upstream's reply, so that the time is a true cost.
func (g *Gate) Leave(t *Ticket, answered bool, now counters.Instant) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch t.state {
	case queued:
		g.dequeue(t)
		g.pressure.turnAway(t.cost, now)
		g.noteTurnedAway(t, now)
	case seated:
		g.unseat(t, answered, now)
	}
	g.tree.Release(&t.entry)
	t.state = outside
	g.advance(now)
}

func (g *Gate) unseat(t *Ticket, answered bool, now counters.Instant) {
	t.seat.Lag = t.Lag
	g.limiter.Release(&t.seat, answered, now)
	// Hanging up early refunds nothing, as the upstream works on.
	if difference := t.seat.Took(now) - t.cost; !t.calm && t.cost > 0 && (answered || difference > 0) {
		g.tree.Charge(&t.entry, g.lessQueueing(difference), now)
	}
	if answered {
		g.classifier.Served(&t.Evidence, t.calm && !t.Demoted, now)
	}
}

// lessQueueing leaves out the wait in the upstream's own queue, which would make quick requests look dear.
func (g *Gate) lessQueueing(overrun time.Duration) time.Duration {
	const delays = 4 // as it varies from one request to the next
	if overrun <= 0 {
		return overrun
	}
	return max(overrun-delays*g.limiter.Delay(), 0)
}

// UsualEnd returns when the upstream is likely to have finished a request that has a seat.
func (g *Gate) UsualEnd(t *Ticket, atMost time.Duration, now counters.Instant) counters.Instant {
	g.mu.Lock()
	defer g.mu.Unlock()
	return t.seat.Since().Add(min(max(t.cost, g.limiter.CostUnanswered(t.forLimiter()))+g.limiter.Left(&t.seat, now), atMost))
}

// Served lets a request that needed no seat, such as a cache hit, make history too. It returns the request's rank.
func (g *Gate) Served(r *Request, now counters.Instant) classifier.Rank {
	g.mu.Lock()
	defer g.mu.Unlock()
	rank, _ := g.classifier.Rank(&r.Evidence, g.pressure.horizon(now))
	g.classifier.Served(&r.Evidence, g.pressure.waiting == 0 && !g.pressure.overloaded(now), now)
	return rank
}

// Rank returns the rank with which a request would queue, and why.
func (g *Gate) Rank(r *Request, now counters.Instant) (classifier.Rank, classifier.Basis) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.classifier.Rank(&r.Evidence, g.pressure.horizon(now))
}

// TurnsAway is asked by a caller that turns the request away, before it queues, if the answer is yes. Such requests
// keep an overload alive. The answer is no while nobody waits, as the upstream would then stand idle.
func (g *Gate) TurnsAway(r *Request, now counters.Instant) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.pressure.overloaded(now) {
		return false
	}
	g.pressure.turnAway(g.limiter.Cost(&limiter.Request{Kind: r.Kind, Purpose: r.Purpose}, now), now)
	g.assess(now)
	return g.pressure.waiting > 0
}
