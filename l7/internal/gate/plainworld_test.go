package gate

import (
	"time"

	"seawall/l7/internal/classifier"
)

const page, search = 5 * time.Millisecond, 100 * time.Millisecond

// plainWorld has one gate without the shield, which knows clients only by their addresses.
type plainWorld struct {
	*world
	gate *Gate
}

func newPlainWorld(seats, workers int) *plainWorld {
	w := newWorld(1, Settings{Seats: seats}, 1, workers)
	return &plainWorld{w, w.gates[0]}
}

// from returns a request of the nth address, each in a subnet of its own.
func from(n int) Request {
	r := Request{}
	r.Address, r.Subnet = name(addresses, n), name(subnets, n)
	return r
}

func kindCosting(cost time.Duration) uint64 { return name(pageKinds, int(cost)) }

func (w *plainWorld) isKnown(r *Request) bool {
	rank, _ := w.gate.Rank(r, w.now)
	return rank != classifier.Stranger
}

// ask sends a request of the given cost, which is in time if it is answered within a second.
func (w *plainWorld) ask(r Request, cost time.Duration, count *tally, then func()) {
	began := w.now
	r.Kind = kindCosting(cost)
	count.asked++
	w.send(w.gate, &r, cost, time.Hour, func(o outcome) {
		if o.served {
			count.served++
			count.time += cost
		}
		if o.served && w.now.Sub(began) <= time.Second {
			count.inTime++
		}
		if then != nil {
			then()
		}
	})
}

func (w *plainWorld) visitorsMix() time.Duration {
	if w.random.IntN(10) == 0 {
		return search
	}
	return page
}

// visit runs 50 regulars and a stream of newcomers.
func (w *plainWorld) visit(lasting time.Duration) (regulars, newcomers *tally) {
	regulars, newcomers = &tally{}, &tally{}
	w.arrivals(100, lasting, func() { w.ask(from(w.random.IntN(50)), w.visitorsMix(), regulars, nil) })
	w.arrivals(20, lasting, func() { w.ask(from(1<<20+w.random.IntN(1<<22)), w.visitorsMix(), newcomers, nil) })
	return regulars, newcomers
}
