package counters

import "time"

// Limit is a handle on one rate limit. A limit whose rate is off passes everything.
type Limit struct {
	table *Table
	series
	kind     kind
	capacity int64 // zero when off
	warnFrom int64
	sharing
	site *Limit // the same for each IPv6 /48

	interval, fillTime time.Duration // of a greedy or leaky bucket
	tick               time.Duration // of the others
	period             int64         // in ticks

	runs runs
	spec LimitSpec
}

// Limit returns a handle. The same spec finds the same counts after a reload or a restart.
func (t *Table) Limit(spec LimitSpec) *Limit {
	l := t.newLimitAndSite(spec)
	t.mu.Lock()
	defer t.mu.Unlock()
	for part := l; part != nil && part.capacity > 0; part = part.site {
		t.limits[part.tag] = part
	}
	return l
}

func (t *Table) newLimitAndSite(spec LimitSpec) *Limit {
	l := t.newLimit(spec, false)
	if spec.IPv6Sites && l.capacity > 0 {
		spec.Rate.Count *= SiteMultiple
		spec.Burst = l.capacity * SiteMultiple
		spec.WarnAt = 0
		if spec.Algorithm == LeakyBucket {
			spec.Algorithm = TokenBucket
		}
		if spec.Sync == Strict {
			spec.Sync = Async
		}
		l.site = t.newLimit(spec, true)
	}
	return l
}

func (t *Table) newLimit(spec LimitSpec, site bool) *Limit {
	l := &Limit{table: t, spec: spec}
	if spec.Rate.Off() {
		return l
	}
	l.capacity = spec.capacity()
	l.sharing = newSharing(spec.Sync, spec.OnRedisError, spec.DryRun, l.capacity)
	l.runs = newRuns(spec.Rate)
	if l.capacity > 2*spec.Rate.Count {
		l.runs.allowBatches(l.capacity)
	}
	l.warnFrom = l.capacity + 1
	if spec.WarnAt > 0 {
		l.warnFrom = ceilDiv(l.capacity*int64(spec.WarnAt), 100)
	}
	identity := []any{spec.Name, uint8(spec.Algorithm), int64(spec.Rate.Per), spec.DryRun, site}
	periodsToFill := int64(1)
	if !spec.isWindow() {
		identity = append(identity, spec.Rate.Count, l.capacity)
		periodsToFill = ceilDiv(l.capacity, spec.Rate.Count)
	}
	switch spec.Algorithm {
	case TokenBucket, LeakyBucket:
		l.kind, l.staleAfter = kindBucket, day
		l.interval = spec.Rate.interval()
		l.fillTime = time.Duration(l.capacity) * l.interval
	default:
		l.kind, l.staleAfter = kindSteps, 256*spec.Rate.Per
		if spec.Algorithm == SlidingWindow {
			l.kind = kindSliding
		}
		l.period = min(max(1, windowTicks/periodsToFill), int64(spec.Rate.Per))
		l.tick = spec.Rate.Per / time.Duration(l.period)
	}
	l.tag = newTag(l.kind, identity...)
	if site {
		l.spec.Name += "/48"
	}
	return l
}

// Spec returns what the handle was made from.
func (l *Limit) Spec() LimitSpec { return l.spec }

// Quota is how many requests at once a new client gets through: a window's count or a bucket's burst.
func (l *Limit) Quota() int64 { return l.capacity }

// intent is what a caller wants of a decision.
type intent uint8

const (
	peek          intent = iota
	take                 // spend, if this node may decide alone
	takeAnyway           // spend, by this node's counts
	takeUntallied        // the same, and never tell Redis, which may have counted it already
)

// Take spends one admission, if there is one.
func (l *Limit) Take(k Key, now Instant) (d Decision) {
	l.TakeInto(&d, k, now)
	return d
}

// TakeInto is Take for the request path: copying a Decision that has just been written stalls the processor.
func (l *Limit) TakeInto(d *Decision, k Key, now Instant) {
	*d = Decision{}
	if l.site != nil && k.isIPv6() {
		l.decideInSite(d, k, now, take)
	} else {
		l.decide(d, k, now, take)
	}
}

// PeekInto answers as TakeInto would, and spends nothing. It never answers NeedRedis.
// A refusal counts towards the client's run of refusals, as the caller is expected to act on it.
func (l *Limit) PeekInto(d *Decision, k Key, now Instant) {
	*d = Decision{}
	l.decideInSite(d, k, now, peek)
}

// TakeUnsynced is Take for a caller that has waited SyncWait, or cannot wait. It follows OnRedisError.
func (l *Limit) TakeUnsynced(k Key, now Instant) (d Decision) {
	if l.linkOf(l.table) != nil && l.onError != FailLocal {
		return l.failed(l.capacity)
	}
	l.decideInSite(&d, k, now, takeAnyway)
	return d
}

// decideInSite charges a /48 only for what its addresses were admitted, so one address cannot spend it.
func (l *Limit) decideInSite(d *Decision, k Key, now Instant, want intent) {
	if l.site == nil || !k.isIPv6() {
		l.decide(d, k, now, want)
		return
	}
	var whole Decision
	site := k.masked(sitePrefix)
	l.site.decide(&whole, site, now, peek) // first, so that hopping between addresses fills no cells
	if whole.Outcome != Refuse {
		l.decide(d, k, now, want)
		if want == peek || !d.Admitted() && d.Outcome != NeedRedis {
			return
		}
		whole = Decision{}
		l.site.decide(&whole, site, now, takeAnyway)
		if whole.Outcome != Refuse {
			return
		}
		if d.Admitted() {
			l.refund(k, now, true)
		}
	}
	*d = whole
	d.Flood = false // the neighbours' traffic is no evidence against this address
}

func (l *Limit) freshState(now Instant) uint64 {
	if l.kind == kindBucket {
		return bucketState(now)
	}
	return packWindow(l.tickOf(now), 0)
}

// decide fills in a zero Decision. Handing one up through each call would cost more than the deciding does.
func (l *Limit) decide(d *Decision, k Key, now Instant, want intent) {
	if l.capacity == 0 {
		return
	}
	link := l.linkOf(l.table)
	if link != nil && l.onError != FailLocal && !link.healthy.Load() {
		*d = l.failed(l.capacity)
		return
	}
	for {
		r, own := l.table.lookup(l.series, k, now)
		if !own {
			r, own = l.place(k, now, want)
			if r.cell == nil {
				s, _ := l.step(r, l.freshState(now), now)
				l.admit(d, s)
				return
			}
		}
		if !own {
			link = nil // an overflow cell is not this key's to report
		}
		if l.decideCell(d, r, link, now, want) {
			d.Flood = d.Flood && own
			return
		}
	}
}

// place finds a cell for a key that has none: its own, else a shared one, else none.
func (l *Limit) place(k Key, now Instant, want intent) (r ref, own bool) {
	if want == peek {
		return ref{}, false
	}
	return l.table.obtainOrShare(l.series, k, l.freshState(now), now)
}

func (l *Limit) step(r ref, state uint64, now Instant) (step, window) {
	if l.kind == kindBucket {
		return l.stepBucket(state, now), window{}
	}
	tick := l.tickOf(now)
	w := l.readWindow(r, state, tick)
	return l.stepWindow(w, tick, now), w
}

// decideCell fails if the cell changed under it.
func (l *Limit) decideCell(d *Decision, r ref, link *Link, now Instant, want intent) bool {
	state, ok := r.load(&r.state)
	if !ok {
		return false
	}
	s, w := l.step(r, state, now)
	if s.used > l.capacity {
		l.refuse(d, r, s, now)
		return true
	}
	if link != nil && want <= take && l.mayWait && link.healthy.Load() {
		if l.mode == Strict && want == take {
			d.Outcome = NeedRedis
			return true
		}
		if l.mode == Async && l.pastShare(link, tally(r.shared.Load()).unconfirmed(), l.capacity-s.used+1) {
			link.markUrgent(r.cell)
			d.Outcome = Unsynced
			return true
		}
	}
	if want == peek {
		l.admit(d, s)
		return true
	}
	if r.keep(ordinary, heatOf(s.used), s.idle, now) {
		l.runs.endProtection(r, now)
	}
	if w.previous > 0 && (state^s.next)>>countBits != 0 {
		l.savePrevious(r, state, w)
	}
	if !r.swap(&r.state, state, s.next) {
		return false
	}
	if link != nil && want != takeUntallied {
		link.count(r, 1, &l.sharing)
	}
	l.admit(d, s)
	d.First = d.Warn && l.runs.warn(r, now)
	return true
}

func (l *Limit) admit(d *Decision, s step) {
	d.Remaining, d.Reset, d.Warn = l.capacity-s.used, s.reset, s.used >= l.warnFrom
	if l.spec.Algorithm == LeakyBucket && d.Reset > l.interval {
		d.Outcome, d.Delay = Delay, d.Reset-l.interval
	}
}

func (l *Limit) refuse(d *Decision, r ref, s step, now Instant) {
	d.Outcome, d.RetryAfter, d.Reset = Refuse, s.wait(), s.reset
	d.First, d.Flood = l.runs.refuse(r, s.idle, now)
}

// Refund gives back an admission that was just taken, for a request that another limit then refused.
func (l *Limit) Refund(k Key, now Instant) {
	if l.capacity == 0 {
		return
	}
	link := l.linkOf(l.table)
	if link != nil && l.onError == FailOpen && !link.healthy.Load() {
		return // nothing was spent
	}
	if l.site != nil && k.isIPv6() {
		l.site.refund(k.masked(sitePrefix), now, true)
	}
	inRedis := link != nil && l.mode == Strict && link.healthy.Load()
	l.refund(k, now, !inRedis)
	if inRedis {
		link.submit(Question{limit: l, key: k, amount: -1})
	}
}

func (l *Limit) refund(k Key, now Instant, tallied bool) {
	r, ok := l.table.lookup(l.series, k, now)
	if !ok {
		return
	}
	r.update(&r.state, func(state uint64) uint64 {
		switch {
		case l.kind == kindBucket:
			return (state - uint64(l.interval)) & payloadMask
		case state&maxCount > 0:
			return state - 1
		}
		return state
	})
	if link := l.linkOf(l.table); link != nil && tallied {
		link.count(r, -1, &l.sharing)
	}
}
