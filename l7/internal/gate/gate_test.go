package gate

import (
	"testing"
	"time"

	"seawall/counters"
	"seawall/l7/internal/classifier"
	"seawall/l7/internal/ladder"
	"seawall/l7/internal/limiter"
)

const noon = counters.Instant(1e18)

// fullGate returns a gate whose only seat is taken.
func fullGate(settings Settings) *Gate {
	settings.Seats, settings.Shield = 1, true
	g := New(settings)
	g.Enter(&Ticket{Request: from(0)}, noon)
	return g
}

func TestAnAddressGainsNothingByNewCookies(t *testing.T) {
	g := fullGate(Settings{Timeout: queueTimeout})
	isHeavy := func(address, cookie int, work uint64) bool {
		ticket := &Ticket{Request: from(address)}
		ticket.Cohort, ticket.Cookie, ticket.Work = name(shapes, 0), classifier.Cookie{ID: name(accounts, cookie)}, work
		g.Enter(ticket, noon)
		defer g.Leave(ticket, false, noon)
		return ticket.heavy
	}
	for cookie := range 100 {
		isHeavy(1, cookie, 0)
	}
	if !isHeavy(1, 100, 0) {
		t.Error("the address is not heavy")
	}
	if isHeavy(2, 101, 0) || isHeavy(1, 102, name(accounts, 102)) {
		t.Error("another address, or a neighbour with a proof of work, is heavy")
	}
}

func TestADryRunRefusesOnlyAtTheTimeout(t *testing.T) {
	g := fullGate(Settings{Timeout: queueTimeout, DryRun: true})
	var last *Ticket
	for n := range 500 {
		last = &Ticket{Request: from(1 + n)}
		g.Enter(last, noon)
	}
	now := noon
	for {
		hasSeat, step, again := g.Review(last, now)
		if hasSeat || step != ladder.Wait {
			break
		}
		now = again
	}
	if waited := now.Sub(noon); waited != queueTimeout || !g.Overloaded(now) || g.Overloaded(now.Add(time.Minute)) {
		t.Errorf("it waited for %v, in an overload: %t", waited, g.Overloaded(now))
	}
}

type wakeFunc func()

func (f wakeFunc) Wake() { f() }

// A proxy that is short of CPU takes long to get to each answer of a quick upstream.
func TestTheProxysOwnLagIsNoOverload(t *testing.T) {
	const clients, cycle, answer = 4000, 100 * time.Millisecond, time.Millisecond
	overloads := func(reported time.Duration) bool {
		g, now := New(Settings{Seats: limiter.Auto, Shield: true, Timeout: queueTimeout}), noon
		var sent, woken []*Ticket
		enter := func(ticket *Ticket) {
			if g.Enter(ticket, now) {
				sent = append(sent, ticket)
			}
		}
		for n := range clients {
			ticket := &Ticket{Request: from(n), Lag: reported}
			ticket.Waker = wakeFunc(func() { woken = append(woken, ticket) })
			enter(ticket)
		}
		for range 50 {
			now = now.Add(cycle + answer)
			answered, seated := sent, woken
			sent, woken = nil, nil
			for _, ticket := range seated {
				g.Review(ticket, now)
				sent = append(sent, ticket)
			}
			for _, ticket := range answered {
				g.Leave(ticket, true, now)
				enter(ticket)
			}
			if g.Overloaded(now) {
				return true
			}
		}
		return false
	}
	if own, upstreams := overloads(cycle), overloads(0); own || !upstreams {
		t.Errorf("an overload with the proxy's lag: %t; with as much delay at the upstream: %t", own, upstreams)
	}
}
