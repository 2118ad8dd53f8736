package gate

import (
	"container/heap"
	"math/rand/v2"
	"slices"
	"time"

	"seawall/counters"
	"seawall/l7/internal/ladder"
	"seawall/l7/internal/usage"
)

const queueTimeout = 2 * time.Second

// world runs gates in front of one modelled upstream, on a clock of its own.
type world struct {
	// impatient clients hang up on a reply that is late, so the gate never sees it.
	impatient bool
	gates     []*Gate
	random    *rand.Rand
	now       counters.Instant
	events    events
	// freeAt is when each of the upstream's workers has finished what it has been given, in order of arrival.
	freeAt []counters.Instant
	// extra is time that each request takes without holding a worker.
	extra time.Duration
	// busy sums the work that was begun from busyFrom to busyUntil, and that somebody received.
	busy                time.Duration
	busyFrom, busyUntil counters.Instant
	spare               []*call
}

func newWorld(seed uint64, settings Settings, nodes, workers int) *world {
	w := &world{random: rand.New(rand.NewPCG(seed, 2)), freeAt: make([]counters.Instant, workers)}
	w.now = counters.Instant(1e18 + w.random.Int64N(1e12))
	settings.Timeout = queueTimeout
	for range nodes {
		w.gates = append(w.gates, New(settings))
	}
	return w
}

type event struct {
	at counters.Instant
	do func()
}

type events []event

func (e *events) Len() int           { return len(*e) }
func (e *events) Less(i, j int) bool { return (*e)[i].at < (*e)[j].at }
func (e *events) Swap(i, j int)      { (*e)[i], (*e)[j] = (*e)[j], (*e)[i] }
func (e *events) Push(any)           {}
func (e *events) Pop() any           { return nil }

func (w *world) after(d time.Duration, do func()) {
	w.events = append(w.events, event{w.now.Add(d), do})
	heap.Fix(&w.events, len(w.events)-1)
}

func (w *world) run(d time.Duration) {
	end := w.now.Add(d)
	for len(w.events) > 0 && w.events[0].at <= end {
		next := w.events[0]
		heap.Pop(&w.events)
		w.events = w.events[:len(w.events)-1]
		w.now = next.at
		next.do()
	}
	w.now = end
}

// arrivals calls do at random, perSecond times a second, for a while.
func (w *world) arrivals(perSecond float64, lasting time.Duration, do func()) {
	end := w.now.Add(lasting)
	gap := func() time.Duration { return time.Duration(w.random.ExpFloat64() / perSecond * float64(time.Second)) }
	var next func()
	next = func() {
		if w.now < end {
			do()
			w.after(gap(), next)
		}
	}
	w.after(gap(), next)
}

// pause stops all workers, as a garbage collection does.
func (w *world) pause(d time.Duration) {
	for i := range w.freeAt {
		w.freeAt[i] = max(w.freeAt[i], w.now).Add(d)
	}
}

// measureBusy starts the count that busyShare ends.
func (w *world) measureBusy(lasting time.Duration) {
	w.busy, w.busyFrom, w.busyUntil = 0, w.now, w.now.Add(lasting)
}

func (w *world) busyShare() float64 {
	return float64(w.busy) / float64(w.busyUntil.Sub(w.busyFrom)) / float64(len(w.freeAt))
}

// outcome is how a request ended: ladder.Wait stands for an answer.
type outcome struct {
	step           ladder.Step
	queued, served bool
}

// call is one request on its way.
type call struct {
	Ticket
	world *world
	gate  *Gate
	// cost is negative for a long poll of up to that length, which holds no worker.
	cost     time.Duration
	patience time.Duration
	began    counters.Instant
	sent     bool
	outcome  outcome
	then     func(outcome)
	// pending counts its events, after the last of which it is reused.
	pending                int
	review, answer, hangUp func()
}

// send makes a request to one of the gates, as the proxy does. A reply that takes longer than patience is wasted.
func (w *world) send(gate *Gate, r *Request, cost, patience time.Duration, then func(outcome)) {
	var c *call
	if last := len(w.spare) - 1; last >= 0 {
		c, w.spare = w.spare[last], w.spare[:last]
	} else {
		c = &call{world: w}
		c.Waker, c.review, c.answer = c, func() { c.onReview(); c.eventDone() }, func() { c.end(true); c.eventDone() }
		c.hangUp = c.onHangUp
	}
	c.Request, c.gate, c.cost, c.patience, c.began, c.sent, c.then, c.pending = *r, gate, cost, patience, w.now, false, then, 1
	c.outcome = outcome{queued: !gate.Enter(&c.Ticket, w.now)}
	if !c.outcome.queued {
		c.Wake()
	}
	c.review()
}

func (c *call) eventDone() {
	if c.pending--; c.pending == 0 {
		c.world.spare = append(c.world.spare, c)
	}
}

func (c *call) onReview() {
	if c.sent {
		return
	}
	switch hasSeat, step, again := c.gate.Review(&c.Ticket, c.world.now); {
	case hasSeat:
	case step == ladder.Wait:
		c.pending++
		c.world.after(again.Sub(c.world.now), c.review)
	default:
		c.outcome.step = step
		c.end(false)
	}
}

func (c *call) Wake() {
	w := c.world
	c.sent = true
	c.pending++
	if c.cost < 0 {
		w.after(time.Duration(w.random.Int64N(int64(-c.cost))), c.answer)
		return
	}
	first := slices.Index(w.freeAt, slices.Min(w.freeAt))
	start := max(w.freeAt[first], w.now)
	end := start.Add(c.cost)
	if w.freeAt[first] = end; end.Sub(c.began) <= c.patience {
		w.busy += max(min(end, w.busyUntil).Sub(max(start, w.busyFrom)), 0)
	}
	if w.impatient && c.patience > 0 && end.Sub(c.began) > c.patience {
		w.after(max(c.patience-w.now.Sub(c.began), 0), c.hangUp)
		return
	}
	w.after(end.Sub(w.now)+w.extra, c.answer)
}

// onHangUp keeps the seat for as long as the proxy would.
func (c *call) onHangUp() {
	w := c.world
	if end := c.gate.UsualEnd(&c.Ticket, 10*time.Second, w.now); end > w.now {
		w.after(end.Sub(w.now), c.hangUp)
		return
	}
	c.outcome.step = ladder.Refuse
	c.end(false)
	c.eventDone()
}

func (c *call) end(answered bool) {
	c.gate.Leave(&c.Ticket, answered, c.world.now)
	c.outcome.served = answered
	c.then(c.outcome)
}

// name makes a hash, as the proxy's are, of a number in a family.
func name(family, n int) uint64 { return usage.Mix(usage.Mix(uint64(family), 7), uint64(n)) }

// tally counts one group's requests or page views.
type tally struct {
	asked, served, inTime, challenged int
	time                              time.Duration
	latencies                         []time.Duration
}

func (t *tally) share() float64 { return float64(t.inTime) / float64(max(t.asked, 1)) }

func (t *tally) add(other *tally) {
	t.asked += other.asked
	t.inTime += other.inTime
	t.challenged += other.challenged
}

func (t *tally) p99() time.Duration {
	slices.Sort(t.latencies)
	return t.latencies[len(t.latencies)*99/100]
}

// The families of names.
const (
	addresses = iota
	subnets
	shapes
	pageKinds
	assetKind
	accounts
)
