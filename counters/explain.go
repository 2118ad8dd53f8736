package counters

import (
	"cmp"
	"iter"
	"slices"
	"time"
)

// Explanation is all that the table knows about one client.
type Explanation struct {
	State       State // the worst of its score's and its routes'
	Score       float64
	Evidence    []Points      // what the score is made of, largest first
	BannedFor   time.Duration // 0 if it is not banned
	Strikes     int           // bans in a row
	Shared      bool          // many verified users come from this address
	Connections int64         // on this node
	Limits      []LimitUse    // those with something spent, by name
	Routes      []RouteRisk   // those with recent requests, by name
}

// Points is one kind's part of a score.
type Points struct {
	Evidence Evidence
	Points   float64
}

// LimitUse is a client's count under a rate or concurrency limit.
type LimitUse struct {
	Name        string
	DryRun      bool
	Used, Quota int64
	RetryAfter  time.Duration // of a rate limit that is spent
}

// RouteRisk is a client's state under one route's joint rule.
type RouteRisk struct {
	Spec         RiskSpec
	State        State
	Rate         float64 // offered, per second
	OversizeRate float64
}

// Explain reads a client's cells and changes nothing. It allocates, and is not for the request path.
func (s *Score) Explain(k Key, now Instant) Explanation {
	e := Explanation{State: s.State(k, now)}
	if r, ok := s.table.lookup(s.series, k, now); ok {
		b := banIn(r)
		e.Score, e.Shared = scoreIn(r, now), isShared(r, now)
		e.BannedFor, e.Strikes = max(0, b.until.Sub(now)), b.strikes
		word, _ := r.load(&r.extra)
		for evidence := range evidenceKinds {
			if points := shares(word).of(evidence) * e.Score; points >= scoreLeeway {
				e.Evidence = append(e.Evidence, Points{evidence, points})
			}
		}
	}
	t := s.table
	e.Connections = t.held(t.slots, k, now)
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, l := range t.limits {
		if use := l.use(k, now); use.Used > 0 {
			e.Limits = append(e.Limits, use)
		}
	}
	for _, c := range t.gauges {
		if held := t.held(c.series, k, now); held > 0 {
			e.Limits = append(e.Limits, LimitUse{Name: c.spec.Name, DryRun: c.spec.DryRun, Used: held, Quota: c.max})
		}
	}
	for _, risk := range t.risks {
		if route := risk.explain(k, now); risk.spec.DryRun == s.spec.DryRun && (route.Rate > 0 || route.State != Normal) {
			e.Routes = append(e.Routes, route)
			e.State = max(e.State, route.State)
		}
	}
	slices.SortFunc(e.Evidence, func(a, b Points) int { return cmp.Compare(b.Points, a.Points) })
	slices.SortFunc(e.Limits, func(a, b LimitUse) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Quota, b.Quota)) })
	slices.SortFunc(e.Routes, func(a, b RouteRisk) int { return cmp.Compare(a.Spec.Route, b.Spec.Route) })
	return e
}

// Suspects yields the clients that are not Normal, once for their score and once for each such route.
// It reads the whole table.
func (s *Score) Suspects(now Instant) iter.Seq2[Key, State] {
	return func(yield func(Key, State) bool) {
		for _, c := range s.table.touchedCells {
			r, tag, k, ok := c.read()
			state := Normal
			switch {
			case !ok || !r.isInUse(tag, now):
			case tag == s.tag:
				state = s.State(k, now)
			case kind(tag) == kindRisk && r.loadOrZero(&r.extra) != 0 && s.table.isRisk(tag, s.spec.DryRun):
				state = riskState(r.loadOrZero(&r.extra)).at(now)
			}
			if state != Normal && !yield(k, state) {
				return
			}
		}
	}
}

func (t *Table) isRisk(tag uint64, dryRun bool) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	risk := t.risks[tag]
	return risk != nil && risk.spec.DryRun == dryRun
}

func (t *Table) held(s series, k Key, now Instant) int64 {
	if r, ok := t.lookup(s, k, now); ok {
		return totalHeld(r.loadOrZero(&r.state))
	}
	return 0
}

func (l *Limit) use(k Key, now Instant) LimitUse {
	use := LimitUse{Name: l.spec.Name, DryRun: l.spec.DryRun, Quota: l.capacity}
	if r, ok := l.table.lookup(l.series, k, now); ok {
		if state, ok := r.load(&r.state); ok {
			s, _ := l.step(r, state, now)
			use.Used = s.used - 1
			if s.used > l.capacity {
				use.RetryAfter = s.wait()
			}
		}
	}
	return use
}

func (r *Risk) explain(k Key, now Instant) RouteRisk {
	route := RouteRisk{Spec: r.spec}
	c, ok := r.table.lookup(r.series, k, now)
	if !ok {
		return route
	}
	perSecond := func(m meter, word uint64) float64 {
		return float64(m.read(word&payloadMask, now).estimate()) / time.Duration(m.tick*meterTicks).Seconds()
	}
	route.Rate, route.OversizeRate = perSecond(r.all, c.state.Load()), perSecond(r.oversize, c.shared.Load())
	route.State = riskState(c.extra.Load() & payloadMask).at(now)
	return route
}
