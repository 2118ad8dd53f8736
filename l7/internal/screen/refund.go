package screen

import (
	"slices"
	"time"

	"seawall/counters"
)

// checkSteps rations an address's free requests for challenges. A check takes up to five; beyond the
// ration they count like any others, so asking for puzzles is no way to flood for nothing.
var checkSteps = counters.LimitSpec{
	Name: "checks:ip", Rate: counters.Rate{Count: 60, Per: time.Minute}, Burst: 30, Sync: counters.Local, IPv6Sites: true,
}

// RefundCheckStep gives back what a request that has passed took from rate limits, as the challenge has
// answered it and the upstream will never see it. Call it at most once for a request.
func (s *Screen) RefundCheckStep(p *State, now counters.Instant) {
	if p.unlimited || p.preflight || s.policy.DryRun || !p.tookRate() || !s.checkSteps.Take(p.key, now).Admitted() {
		return
	}
	for i, route := range p.routes {
		l := route.address
		if l != nil && !slices.ContainsFunc(p.routes[:i], func(r *Route) bool { return r.address == l }) {
			l.own.rate.Refund(p.key, now)
		}
	}
	for i := range p.charges {
		if c := &p.charges[i]; c.tookRate() {
			c.giveBack(now)
		}
	}
}

func (p *State) tookRate() bool {
	return slices.ContainsFunc(p.routes, func(r *Route) bool { return r.address != nil }) ||
		slices.ContainsFunc(p.charges, func(c charge) bool { return c.tookRate() })
}

func (c *charge) tookRate() bool { return c.state == taken && c.counter.rate != nil }
