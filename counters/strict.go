package counters

import "time"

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
	answer *Answer
	waker  Waker
}

// Ask has Redis decide a request for which Take answered NeedRedis. It fills a and then wakes w, within Redis's
// timeout at the latest. If Redis fails, OnRedisError decides.
func (l *Limit) Ask(k Key, now Instant, a *Answer, w Waker) {
	ask(l.linkOf(l.table), Question{limit: l, key: k, amount: 1, answer: a, waker: w}, now)
}

// Ask is as Limit.Ask.
func (c *Concurrency) Ask(k Key, now Instant, a *Answer, w Waker) {
	ask(c.linkOf(c.table), Question{gauge: c, key: k, amount: 1, answer: a, waker: w}, now)
}

func ask(link *Link, q Question, now Instant) {
	*q.answer = Answer{}
	if link == nil || !link.submit(q) {
		q.Fail(false, now)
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
func (q *Question) Report(now Instant) (report Report, ok bool) {
	if l := q.limit; l != nil {
		if r, found := l.table.obtain(l.series, q.key, l.freshState(now), now); found {
			report, ok = l.report(r, q.key, now)
		}
	} else if r, found := q.gauge.table.obtain(q.gauge.series, q.key, 0, now); found {
		r.keep(ordinary, 1, now.Add(gaugeLinger), now)
		report, ok = q.gauge.report(r, q.key, now)
	}
	report.Ask = q.amount
	return report, ok
}

// Answer passes Redis's decision on, after the report has been settled.
func (q *Question) Answer(report *Report, total Total, now Instant) {
	switch {
	case q.answer == nil:
		return
	case q.limit != nil:
		q.limit.decideFrom(&q.answer.Decision, report.ref, total, now)
	case total.Granted:
		q.answer.Slot = q.gauge.holdGranted(report.ref)
		q.answer.Decision.Remaining = max(0, q.gauge.max-total.Count-total.Previous)
	default:
		q.answer.Decision = q.gauge.refusal(report.ref, now)
	}
	q.waker.Wake()
}

// holdGranted returns the zero Slot if the cell was evicted while Redis was asked.
func (c *Concurrency) holdGranted(r ref) Slot {
	for {
		state, ok := r.load(&r.state)
		if !ok {
			return Slot{}
		}
		if slot, ok := c.table.hold(r, state); ok {
			slot.owner = c
			return slot
		}
	}
}

func (l *Limit) decideFrom(d *Decision, r ref, total Total, now Instant) {
	var s step
	if l.kind == kindBucket {
		if total.Granted {
			total.Time = total.Time.Add(-l.interval)
		}
		s = l.stepBucket(bucketState(total.Time), now)
		if total.Granted {
			// Nodes know Redis's clock only roughly, and a token that is a moment short of whole would show as missing.
			s.used = l.stepBucket(bucketState(total.Time), now.Add(min(l.interval/100, time.Second))).used
		}
	} else {
		if total.Granted {
			total.Count--
		}
		tick := l.tickOf(now)
		s = l.stepWindow(l.windowOf(total.Level, tick), tick, now)
	}
	if !total.Granted {
		if s.used <= l.capacity {
			s.next = 1 // room has opened since Redis decided
		}
		l.refuse(d, r, s, now)
		return
	}
	s.used = min(s.used, l.capacity)
	l.admit(d, s)
	d.First = d.Warn && l.runs.warn(r, now)
}

// Fail lets OnRedisError decide. sent says that Redis may have counted the request.
func (q *Question) Fail(sent bool, now Instant) {
	switch {
	case q.answer == nil:
		return // a refund that is lost leaves the limit one too strict for a while
	case q.gauge != nil:
		q.answer.Slot, q.answer.Decision = q.gauge.AcquireUnsynced(q.key, now)
	case q.limit.linkOf(q.limit.table) != nil && q.limit.onError != FailLocal:
		q.answer.Decision = q.limit.failed(q.limit.capacity)
	case sent:
		q.limit.decide(&q.answer.Decision, q.key, now, takeUntallied)
	default:
		q.limit.decide(&q.answer.Decision, q.key, now, takeAnyway)
	}
	q.waker.Wake()
}
