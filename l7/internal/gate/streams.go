package gate

import (
	"seawall/counters"
	"seawall/l7/internal/classifier"
)

// EnterStream takes a place in the budget for long polls and streams, which has no queue. A quarter of
// it is kept from strangers. A true answer needs a LeaveStream.
func (g *Gate) EnterStream(r *Request, budget int, now counters.Instant) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if rank, _ := g.classifier.Rank(&r.Evidence, g.pressure.horizon(now)); rank == classifier.Stranger {
		budget -= budget / 4
	}
	if budget > 0 && g.streams >= budget {
		return false
	}
	g.streams++
	return true
}

// LeaveStream gives that place back.
func (g *Gate) LeaveStream() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.streams--
}
