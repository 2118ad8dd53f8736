package counters

import "time"

// State is how far a client is trusted.
type State uint8

const (
	Normal State = iota
	Watched
	Tightened
	Banned
)

func (s State) String() string { return nameOf(s, "normal", "watched", "tightened", "banned") }

// RiskSpec gives a route's baselines. If either is zero, the joint rule is off.
type RiskSpec struct {
	Route  string
	Size   int64
	Rate   Rate
	Burst  int64 // stretches the meter of all requests until it holds so many
	DryRun bool  // keeps state of its own
}

// Assessment is the joint rule's answer.
type Assessment struct {
	Refuse     bool  // as joint
	BodyCap    int64 // 0 = the route's own cap applies
	RetryAfter time.Duration
	State      State // on this route
	Changed    bool  // State differs from the client's last Assessment: the caller logs one event
}

const (
	// The rate is measured over the baseline's period, stretched or shrunk to hold this many requests.
	// Oversize requests are measured over half of that, so six at once, a browser's connections, always pass.
	minWindowCount = 12
	maxWindowCount = 1 << 16

	// A client is tightened for firstHold. Each further offence adds holdStep, up to maxHold from now.
	firstHold = 10 * time.Second
	holdStep  = time.Second
	maxHold   = time.Minute
	// It is watched for this long after an oversize request, or after being tightened.
	watchTime = time.Minute
)

// Risk is a handle on the joint rule of one route. Its cells hold the meter of all requests in state, that of
// oversize ones in shared, a riskState in extra, and a tightened client's bucket in refusals.
type Risk struct {
	table *Table
	series
	all, oversize meter
	window        time.Duration
	heldInterval  time.Duration // between a tightened client's requests
	heldFillTime  time.Duration
	score         *Score
	spec          RiskSpec
}

// Risk returns a handle. The same spec finds the same state after a reload or a restart.
func (t *Table) Risk(spec RiskSpec) *Risk {
	r := &Risk{table: t, spec: spec}
	if spec.Size <= 0 || spec.Rate.Off() {
		return r
	}
	count := min(max(spec.Rate.Count, minWindowCount), maxWindowCount)
	half := ceilDiv(count, 2)
	interval := spec.Rate.interval()
	identity := []any{spec.Route, spec.Size, spec.Rate.Count, int64(spec.Rate.Per), spec.DryRun}
	all := min(max(count, spec.Burst), maxWindowCount)
	if all > count {
		identity = append(identity, all)
	}
	r.window = time.Duration(all) * interval
	r.all = newMeter(all, r.window)
	r.oversize = newMeter(half, time.Duration(half)*interval)
	r.heldInterval = 2 * interval
	r.heldFillTime = time.Duration(ceilDiv(min(count, spec.Rate.Count), 2)) * r.heldInterval
	r.score = t.Score(ScoreSpec{DryRun: spec.DryRun})
	r.series = series{
		tag:        newTag(kindRisk, identity...),
		staleAfter: 256 * min(r.window, day),
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.risks[r.tag] = r
	return r
}

// Observe counts a request, refused or not, and judges it. size is its declared body: 0 for none, -1 if unknown.
func (r *Risk) Observe(k Key, size int64, now Instant) Assessment {
	if r.tag == 0 {
		return Assessment{}
	}
	for {
		c, ok := r.table.obtain(r.series, k, 0, now)
		if !ok {
			return Assessment{} // a shared cell would tighten a client for what others did
		}
		old, ok := c.load(&c.state)
		if !ok {
			continue
		}
		seen := r.all.read(old, now)
		c.keep(ordinary, heatOf(seen.count+1), now.Add(2*r.window), now)
		if !c.swap(&c.state, old, seen.plusOne()) {
			continue
		}
		fast := r.all.exceeds(seen, r.all.limit)
		switch {
		case size > r.spec.Size:
			return r.judgeOversize(c, k, size, fast, now)
		case size < 0 || fast || c.extra.Load()&payloadMask != 0:
			return r.judgeSmall(c, k, size, fast, now)
		}
		return Assessment{}
	}
}

// Oversize judges a body of unknown length that has just crossed the baseline size. Call it once for that body.
func (r *Risk) Oversize(k Key, size int64, now Instant) Assessment {
	if r.tag == 0 {
		return Assessment{}
	}
	c, ok := r.table.obtain(r.series, k, 0, now)
	if !ok {
		return Assessment{}
	}
	word, _ := c.load(&c.state)
	seen := r.all.read(word&payloadMask, now)
	seen.count = max(0, seen.count-1) // Observe has counted this request
	return r.judgeOversize(c, k, size, r.all.exceeds(seen, r.all.limit), now)
}

// riskState is a client's state on one route: until (coarse) | the State last reported (2 bits).
// If that State is Tightened, the client is so before until. It is watched for watchTime after it.
type riskState uint64

func newRiskState(s State, until Instant) riskState {
	if s == Normal {
		return 0
	}
	return riskState(until.coarse()<<2 | uint64(s))
}

func (s riskState) until() Instant  { return fromCoarse(uint64(s >> 2)) }
func (s riskState) reported() State { return State(s & 3) }

func (s riskState) at(now Instant) State {
	switch {
	case s.reported() == Tightened && now < s.until():
		return Tightened
	case s != 0 && now < s.until().Add(watchTime):
		return Watched
	}
	return Normal
}

func (r *Risk) judgeSmall(c ref, k Key, size int64, fast bool, now Instant) (a Assessment) {
	c.update(&c.extra, func(word uint64) uint64 {
		old := riskState(word)
		a.State = old.at(now)
		a.Changed = a.State != old.reported()
		return uint64(newRiskState(a.State, old.until()))
	})
	if fast || a.State == Tightened || size < 0 && r.score.tightenedFor(k, now) > 0 {
		a.BodyCap = r.spec.Size
	}
	if a.State == Tightened {
		a.RetryAfter = r.takeHeld(c, now)
		a.Refuse = a.RetryAfter > 0
	}
	return a
}

// takeHeld spends from a tightened client's bucket, or says how long that must wait.
func (r *Risk) takeHeld(c ref, now Instant) (wait time.Duration) {
	c.update(&c.refusals, func(state uint64) uint64 {
		ahead := bucketFull(state, now).Sub(now)
		if state == 0 || ahead < 0 || ahead > r.heldFillTime+maxHold {
			ahead = 0 // unused, full, or so old that its time has wrapped
		}
		wait = max(0, ahead+r.heldInterval-r.heldFillTime)
		if wait > 0 {
			return state
		}
		return bucketState(now.Add(ahead + r.heldInterval))
	})
	return wait
}

func (r *Risk) judgeOversize(c ref, k Key, size int64, fast bool, now Instant) (a Assessment) {
	var seen reading
	c.update(&c.shared, func(word uint64) uint64 {
		seen = r.oversize.read(word, now)
		return seen.plusOne()
	})
	offends := fast || r.oversize.exceeds(seen, r.oversize.limit)
	// Refusals slow a sender down. Going on at the rate that it is held to must not earn it a release.
	persists := r.oversize.exceeds(seen, r.oversize.limit/2)
	var until Instant
	c.update(&c.extra, func(word uint64) uint64 {
		old := riskState(word)
		a.State, until = old.at(now), old.until()
		switch {
		case a.State == Tightened && (offends || persists):
			until = min(max(until.Add(holdStep), now.Add(firstHold)), now.Add(maxHold))
		case a.State == Tightened:
		case offends:
			a.State, until = Tightened, now.Add(firstHold)
		default:
			a.State, until = Watched, now
		}
		a.Changed = a.State != old.reported()
		return uint64(newRiskState(a.State, until))
	})
	if a.State == Tightened {
		c.keep(spent, heatOf(seen.count+1), until.Add(watchTime), now)
		if offends {
			r.score.add(k, Joint, float64(size)/float64(r.spec.Size), now)
		}
		a.Refuse, a.BodyCap, a.RetryAfter = true, r.spec.Size, until.Sub(now)
		return a
	}
	if c.keep(ordinary, heatOf(seen.count+1)+1, until.Add(watchTime), now) {
		c.demote()
	}
	if wait := r.score.tightenedFor(k, now); wait > 0 {
		a.Refuse, a.BodyCap, a.RetryAfter = true, r.spec.Size, wait
	}
	return a
}
