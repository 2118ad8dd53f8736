package l7

import (
	"errors"
	"time"

	"seawall/counters"
	"seawall/l7/internal/fair"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/wire"
	"seawall/netedge"
)

// seating is what an exchange holds at its upstream's gate.
type seating struct {
	described, hasTicket, hasStream bool
	// passedChallenge gives good standing.
	passedChallenge      bool
	queuedInGoodStanding bool
}

func (x *exchange) target() *upstream { return x.snapshot.routeUpstreams[x.passage.Route.Index] }

// asGateSees describes the request, once.
func (x *exchange) asGateSees() *fair.Request {
	r, p, s := &x.ticket.Request, &x.passage, x.snapshot.screen
	if !x.described {
		x.described, *r = true, fair.Request{}
		r.Address, r.Client, r.Tenant = s.Parties(p, x.conn.Now())
		r.Subnet, r.Route = counters.SubnetKey(p.Client), p.Route.Index
		r.Kind = fair.KindOf(r.Route, x.request.Method, x.request.Target)
		r.Vouched, r.Suspect = p.Allowed() || s.Verified(p), s.Tightened(p, x.conn.Now())
	}
	r.Vouched = r.Vouched || x.passedChallenge
	return r
}

// overloaded is asked once, for a stranger's request that is turned away if so.
func (x *exchange) overloaded() bool {
	target := x.target()
	return target != nil && target.gate != nil && target.gate.Overloaded(x.asGateSees(), x.conn.Now())
}

func (x *exchange) inGoodStanding() bool {
	target := x.target()
	return target == nil || target.gate == nil || target.gate.HasStanding(x.asGateSees(), x.conn.Now())
}

// takeSeat waits for the request's turn at the upstream. Long polls need no seat, and streams need one
// only to begin; both take a place in a budget of their own.
func (x *exchange) takeSeat() error {
	target, route := x.target(), x.passage.Route
	if target == nil || target.gate == nil || route.Exempt {
		return nil
	}
	request := x.asGateSees()
	if route.LongPoll || x.request.WebSocket || !x.requestBody.Done() || asksForEvents(&x.request) {
		if x.hasStream = target.gate.EnterLong(request, target.Streams, x.conn.Now()); !x.hasStream {
			return x.refuseOverload("--upstream-streams")
		}
	}
	if route.LongPoll {
		return nil
	}
	x.hasTicket, x.ticket.Waker = true, x.conn
	if target.gate.Enter(&x.ticket, x.conn.Now()) {
		return nil
	}
	since := x.conn.Now()
	x.queuedInGoodStanding = !x.ticket.Stranger()
	err := x.awaitSeat(target.gate)
	x.queueTime = x.conn.Now().Sub(since)
	return err
}

func (x *exchange) awaitSeat(gate *fair.Gate) error {
	awaited, deadline := netedge.Awaited(0), netedge.After(x.conn.Now(), x.snapshot.queueTimeout)
	if x.ticket.Stranger() {
		awaited = netedge.Queued
	}
	for {
		err := x.wait(awaited, deadline)
		switch timedOut := errors.Is(err, netedge.ErrDeadline); {
		case err != nil && !timedOut:
			return err
		case x.conn.Broken():
			return errLeft
		case x.conn.PeerClosed() && !x.tested:
			// Test whether the client is still there. Its answer needs a turn of the loop.
			if _, err = x.testPresence(); err == nil {
				err = x.conn.Yield()
			}
			if err != nil {
				return err
			}
			x.conn.Wake()
		case gate.Seated(&x.ticket):
			return nil
		case timedOut:
			x.leaveSeat(false)
			return x.refuseOverload("--upstream-concurrency and --queue-timeout")
		}
	}
}

func (x *exchange) refuseOverload(setting string) error {
	x.passage.Refusal = screen.Refusal{Reason: screen.Overload, Setting: setting, RetryAfter: max(x.snapshot.queueTimeout, time.Second)}
	return errRefused
}

func asksForEvents(r *wire.Request) bool {
	return wire.EqualFold(wire.MediaType(r.First(wire.Accept)), eventStream)
}

// sitOut keeps the seat of a request whose client has left, as most upstreams work on regardless. Clients
// that hang up at once could otherwise send the upstream any number of requests through one seat.
func (x *exchange) sitOut() {
	for x.hasTicket && x.sentAny && x.conn.Wait(0, x.ticket.UsualEnd()) == nil {
		continue
	}
}

// leaveSeat is called when the reply's head has come, and when the upstream's time is no longer its own.
func (x *exchange) leaveSeat(answered bool) {
	if x.hasTicket {
		x.hasTicket, x.described = false, false
		x.target().gate.Leave(&x.ticket, answered, x.conn.Now())
	}
}

func (x *exchange) leaveGate() {
	if x.leaveSeat(false); x.hasStream {
		x.hasStream = false
		x.target().gate.LeaveLong()
	}
}
