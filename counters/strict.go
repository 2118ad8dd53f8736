package counters

// Answer receives the outcome of Ask. The caller owns it, and leaves it alone until its Waker is woken.
type Answer struct {
	Decision Decision // never Unsynced or NeedRedis
	Slot     Slot     // of a concurrency limit that passed
}

// Question is one strict admission, or its refund, on its way to Redis.
type Question struct {
	limit  *Limit
	gauge  *Concurrency
	key    Key
	amount int
	rank   int64 // of the slot among this node's
	answer *Answer
	waker  Waker
}

// Ask has Redis decide a request for which Take answered NeedRedis. It fills a and then wakes w, within Redis's
// timeout at the latest. If Redis fails, OnRedisError decides.
func (l *Limit) Ask(k Key, now Instant, a *Answer, w Waker) {
	*a = Answer{}
	q := Question{limit: l, key: k, amount: 1, answer: a, waker: w}
	if link := l.linkOf(l.table); link == nil || !link.submit(q) {
		q.Fail(false, now)
	}
}

// Ask is as Limit.Ask. The slot is held while Redis is asked, so that other nodes see it.
func (c *Concurrency) Ask(k Key, now Instant, a *Answer, w Waker) {
	*a = Answer{}
	for {
		r, ok := c.table.obtain(c.series, k, 0, now)
		if !ok {
			a.Slot, a.Decision = c.decide(k, now, takeAnyway)
			w.Wake()
			return
		}
		state, ok := r.load(&r.state)
		if !ok {
			continue
		}
		if totalHeld(state) >= c.max {
			a.Decision = c.refusal(r, now)
			w.Wake()
			return
		}
		r.keep(ordinary, 1, now.Add(gaugeLinger), now)
		slot, ok := c.table.hold(r, state)
		if !ok {
			continue
		}
		slot.owner = c
		a.Slot = slot
		q := Question{gauge: c, key: k, rank: totalHeld(state) + 1, answer: a, waker: w}
		link := c.linkOf(c.table)
		if link != nil {
			link.note(r.cell)
		}
		if link == nil || !link.submit(q) {
			q.Fail(false, now)
		}
		return
	}
}

func (l *Link) submit(q Question) bool {
	if !l.healthy.Load() {
		return false
	}
	select {
	case l.questions <- q:
		l.queued()
		return true
	default:
		return false
	}
}

// Report is what to send for the question. If there is none, the question must be failed.
func (q *Question) Report(now Instant) (Report, bool) {
	if q.gauge != nil {
		r, ok := q.gauge.table.lookup(q.gauge.series, q.key, now)
		if !ok {
			return Report{}, false
		}
		return q.gauge.report(r, q.key, now)
	}
	r, ok := q.limit.table.obtain(q.limit.series, q.key, q.limit.freshState(now), now)
	if !ok {
		return Report{}, false
	}
	report, ok := q.limit.report(r, q.key, now)
	report.Ask = q.amount
	return report, ok
}

// Answer passes Redis's decision on, after the report has been settled.
func (q *Question) Answer(report *Report, total Total, now Instant) {
	switch {
	case q.answer == nil:
		return
	case q.limit != nil:
		q.answer.Decision = q.limit.decisionFrom(report.ref, total, now)
	case q.rank+total.Count <= q.gauge.max:
		q.answer.Decision = Decision{Remaining: q.gauge.max - q.rank - total.Count}
	default:
		q.answer.Slot.Release()
		*q.answer = Answer{Decision: q.gauge.refusal(report.ref, now)}
	}
	q.waker.Wake()
}

func (l *Limit) decisionFrom(r ref, total Total, now Instant) Decision {
	var s step
	if l.kind == kindBucket {
		if total.Granted {
			total.Time = total.Time.Add(-l.interval)
		}
		s = l.stepBucket(bucketState(total.Time), now)
	} else {
		if total.Granted {
			total.Count--
		}
		tick := l.tickOf(now)
		s = l.stepWindow(l.windowOf(total.Level, tick), tick, now)
	}
	if !total.Granted {
		s.wait = max(s.wait, 1) // room may have opened since Redis decided
		return l.refusal(r, s, now)
	}
	s.used = min(s.used, l.capacity)
	d := l.admission(s)
	d.First = d.Warn && l.runs.warn(r, now)
	return d
}

// Fail lets OnRedisError decide. sent says that Redis may have counted the request.
func (q *Question) Fail(sent bool, now Instant) {
	switch {
	case q.answer == nil:
		return // a refund that is lost leaves the limit one too strict for a while
	case q.gauge != nil && q.gauge.onError == FailClosed && q.gauge.linkOf(q.gauge.table) != nil:
		q.answer.Slot.Release()
		*q.answer = Answer{Decision: unavailable()}
	case q.gauge != nil:
		q.answer.Decision = Decision{Remaining: q.gauge.max - q.rank}
	case q.limit.linkOf(q.limit.table) != nil && q.limit.onError != FailLocal:
		q.answer.Decision = q.limit.failed(q.limit.capacity)
	case sent:
		q.answer.Decision = q.limit.decide(q.key, now, takeUntallied)
	default:
		q.answer.Decision = q.limit.decide(q.key, now, takeAnyway)
	}
	q.waker.Wake()
}
