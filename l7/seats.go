package l7

import (
	"errors"
	"time"

	"seawall/l7/internal/classifier"
	"seawall/l7/internal/gate"
	"seawall/l7/internal/ladder"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/wire"
	"seawall/netedge"
)

// longestSitOut caps how long a seat is kept for a request whose client has left. Under the shield it is higher,
// since a fleet that hangs up on slow pages would otherwise get several through each seat.
const longestSitOut, longestShieldedSitOut = time.Second, 10 * time.Second

// seating is what an exchange holds at its upstream's gate.
type seating struct {
	hasTicket, hasStream, watched bool
	waited                        bool
	// rehearsed is set if a dry run let the request pass the queue, and wouldEnd is how it would have left that.
	rehearsed bool
	wouldEnd  ladder.Step
}

func (x *exchange) target() *upstream { return x.snapshot.routeUpstreams[x.passage.Route.Index] }

// takeSeat waits for the request's turn at the upstream. Long polls need no seat, and streams need one
// only to begin; both take a place in a budget of their own.
func (x *exchange) takeSeat() error {
	target, route := x.target(), x.passage.Route
	if target == nil || route.Exempt {
		return nil
	}
	isLong := route.LongPoll || x.request.WebSocket || !x.requestBody.Done() || asksForEvents(&x.request)
	if target.gate == nil {
		if x.watched = !isLong; x.watched {
			target.watch.Sent(x.conn.Loop())
		}
		return nil
	}
	request := x.asGateSees()
	if err := x.awaitCrawler(request); err != nil {
		return err
	}
	x.rehearsed = x.snapshot.shield.dryRun && target.Seats == 0
	if isLong && !x.rehearsed {
		x.inGoodStanding()
		if x.hasStream = target.gate.EnterStream(request, target.Streams, x.conn.Now()); !x.hasStream {
			return x.refuseOverload("--upstream-streams")
		}
	}
	switch {
	case route.LongPoll:
		return nil
	case x.rehearsed:
		x.rehearse(target.gate)
		return nil
	}
	x.hasTicket, x.ticket.Waker = true, x.conn
	x.waited = !target.gate.Enter(&x.ticket, x.conn.Now())
	if x.rank, x.ranked = x.ticket.Rank(), true; !x.waited {
		return nil
	}
	since := x.conn.Now()
	err := x.awaitSeat(target.gate)
	x.queueTime = x.conn.Now().Sub(since)
	return err
}

func (x *exchange) rehearse(g *gate.Gate) {
	x.waited, x.wouldEnd = g.Rehearse(&x.ticket, x.conn.Now())
	x.hasTicket, x.rank, x.ranked = true, x.ticket.Rank(), true
	switch x.wouldEnd {
	case ladder.Wait:
	case ladder.Refuse:
		x.report(&screen.Refusal{Reason: screen.Overload, Setting: "--shield"}, true)
	default:
		x.reportChallenge()
	}
}

func (x *exchange) awaitSeat(g *gate.Gate) error {
	awaited := netedge.Awaited(0)
	if x.rank == classifier.Stranger {
		awaited = netedge.Queued
	}
	for {
		hasSeat, step, again := g.Review(&x.ticket, x.conn.Now())
		var err error
		switch {
		case x.conn.Broken():
			return errLeft
		case x.conn.PeerClosed() && !x.tested:
			// Test whether the client is still there. Its answer needs a turn of the loop.
			if _, err = x.testPresence(); err == nil {
				err = x.conn.Yield()
			}
		case hasSeat:
			return nil
		case step == ladder.Wait:
			err = x.wait(awaited, again)
		default:
			err = x.leaveQueue(step)
		}
		if err != nil && !errors.Is(err, netedge.ErrDeadline) {
			return err
		}
	}
}

// leaveQueue returns nil if the request is to wait on, as in a dry run.
func (x *exchange) leaveQueue(step ladder.Step) (err error) {
	switch step {
	case ladder.Cookie:
		err = x.sendCookieRung()
	case ladder.Work:
		err = x.sendWorkRung()
	default:
		x.leaveSeat(false)
		if x.target().Seats == 0 {
			return x.refuseOverload("--shield and --queue-timeout")
		}
		return x.refuseOverload("--upstream-concurrency and --queue-timeout")
	}
	if err == nil {
		x.wouldEnd, x.ticket.Challengeable = step, false
	}
	return err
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
	longest := longestSitOut
	if x.snapshot.shield.on {
		longest = longestShieldedSitOut
	}
	for x.hasTicket && x.sentAny && !x.rehearsed && x.conn.Wait(0, x.target().gate.UsualEnd(&x.ticket, longest)) == nil {
		continue
	}
}

// leaveSeat is called when the reply's head has come, and when the upstream's time is no longer its own.
func (x *exchange) leaveSeat(answered bool) {
	if x.hasTicket {
		x.hasTicket = false
		x.target().gate.Leave(&x.ticket, answered, x.conn.Now())
	}
	if x.watched {
		x.watched = false
		x.target().watch.Ended(x.conn.Loop(), answered, x.conn.Now().Sub(max(x.sentAt, x.began)))
	}
}

func (x *exchange) leaveGate() {
	x.leaveSeat(false)
	if x.hasStream {
		x.hasStream = false
		x.target().gate.LeaveStream()
	}
}
