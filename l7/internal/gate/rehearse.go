package gate

import (
	"seawall/counters"
	"seawall/l7/internal/ladder"
)

// floodShare is the part of all demand from which a rehearsal takes a group for one that would not be served.
const floodShare = 1.0 / 12

// Rehearse is Enter for a dry run, where the request goes to the upstream whatever the answer. It says whether the
// request would have waited, and what then. That is an estimate: the upstream is carrying the whole flood, so nobody can tell what it could do.
func (g *Gate) Rehearse(t *Ticket, now counters.Instant) (waits bool, then ladder.Step) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.admit(t, now) {
		return false, ladder.Wait
	}
	const everybody = 0 // the account of all that would have waited
	g.demand.asked.Add(everybody, t.cost)
	if !t.heavy && float64(g.demand.asked.Recent(t.group)) < floodShare*float64(g.demand.asked.Recent(everybody)) {
		g.seat(t, now)
		return true, ladder.Wait
	}
	g.pressure.turnAway(t.cost, now)
	g.assess(now)
	if !g.pressure.overloaded(now) {
		return true, ladder.Wait
	}
	g.noteTurnedAway(t, now)
	if rung := t.nextRung(); rung != ladder.Wait {
		return true, rung
	}
	return true, ladder.Refuse
}
