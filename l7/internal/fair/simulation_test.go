package fair

import (
	"container/heap"
	"math/rand/v2"
	"net/netip"
	"time"

	"seawall/counters"
)

const (
	page, search = 5 * time.Millisecond, 100 * time.Millisecond
	queueTimeout = 2 * time.Second
)

// world runs a gate in front of a modelled origin, on a clock of its own.
type world struct {
	gate   Gate
	random *rand.Rand
	now    counters.Instant
	events events
	// freeAt is when each of the origin's workers has finished what it has been given.
	freeAt []counters.Instant
	// extra is time that each request takes without holding a worker.
	extra time.Duration
	busy  time.Duration
}

func newWorld(seats, workers int) *world {
	w := &world{random: rand.New(rand.NewPCG(1, 2)), now: counters.Instant(1e18), freeAt: make([]counters.Instant, workers)}
	w.gate.SetSeats(seats, w.now)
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
func (e *events) Push(item any)      { *e = append(*e, item.(event)) }
func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}

func (w *world) after(d time.Duration, do func()) { heap.Push(&w.events, event{w.now.Add(d), do}) }

func (w *world) run(d time.Duration) {
	end := w.now.Add(d)
	for len(w.events) > 0 && w.events[0].at <= end {
		next := heap.Pop(&w.events).(event)
		w.now = next.at
		next.do()
	}
	w.now = end
}

// tally counts one group's requests.
type tally struct {
	asked, served, inTime, queued int
	time                          time.Duration
}

func (t *tally) share() float64 { return float64(t.inTime) / float64(t.asked) }

type wakeFunc func()

func (f wakeFunc) Wake() { f() }

// from returns a request of the nth address, each in a subnet of its own.
func from(n int) Request {
	addr := netip.AddrFrom4([4]byte{byte(1 + n>>16), byte(n >> 8), byte(n), 1})
	key := counters.AddrKey(addr, 64)
	return Request{Address: key, Client: key, Subnet: counters.SubnetKey(addr)}
}

// ask sends a request of the given cost; a negative one is a long poll, which holds no worker.
func (w *world) ask(r Request, cost time.Duration, count *tally, then func()) {
	began, sent := w.now, false
	t := &Ticket{Request: r}
	t.Kind = mix(uint64(cost), 1)
	finish := func(answered bool) {
		if w.gate.Leave(t, answered, w.now); answered {
			count.served++
			count.time += cost
		}
		if answered && w.now.Sub(began) <= time.Second {
			count.inTime++
		}
		if then != nil {
			then()
		}
	}
	send := func() {
		sent = true
		w.after(w.work(cost), func() { finish(true) })
	}
	t.Waker = wakeFunc(send)
	if count.asked++; w.gate.Enter(t, w.now) {
		send()
		return
	}
	count.queued++
	w.after(queueTimeout, func() {
		if !sent {
			finish(false)
		}
	})
}

func (w *world) work(cost time.Duration) time.Duration {
	if cost < 0 {
		return time.Duration(w.random.Int64N(int64(-cost)))
	}
	first := 0
	for i, at := range w.freeAt {
		if at < w.freeAt[first] {
			first = i
		}
	}
	w.busy += cost
	w.freeAt[first] = max(w.freeAt[first], w.now).Add(cost)
	return w.freeAt[first].Sub(w.now) + w.extra
}

// arrivals calls do at random, perSecond times a second, for a while.
func (w *world) arrivals(perSecond float64, lasting time.Duration, do func()) {
	end := w.now.Add(lasting)
	var next func()
	next = func() {
		if w.now < end {
			do()
			w.after(time.Duration(w.random.ExpFloat64()/perSecond*float64(time.Second)), next)
		}
	}
	w.after(0, next)
}

func (w *world) visitorsMix() time.Duration {
	if w.random.IntN(10) == 0 {
		return search
	}
	return page
}

// visit runs 50 regulars and a stream of newcomers.
func (w *world) visit(lasting time.Duration) (regulars, newcomers *tally) {
	regulars, newcomers = &tally{}, &tally{}
	w.arrivals(100, lasting, func() { w.ask(from(w.random.IntN(50)), w.visitorsMix(), regulars, nil) })
	w.arrivals(20, lasting, func() { w.ask(from(1<<20+w.random.IntN(1<<22)), w.visitorsMix(), newcomers, nil) })
	return regulars, newcomers
}
