package screen

import (
	"slices"
	"strings"
	"time"

	"seawall/counters"
	"seawall/l7/internal/params"
	"seawall/l7/policy"
)

// charge is what one request owes one limit.
type charge struct {
	limit   *limit
	counter *counter
	key     counters.Key
	slot    counters.Slot
	inquiry *inquiry
	// remaining and reset are for the RateLimit field.
	remaining int64
	reset     time.Duration
	state     chargeState
	byAddress bool
	warn      bool
}

type chargeState uint8

const (
	owed chargeState = iota
	taken
	refused
)

// listCharges works out the key for each limit of the request's routes.
func (s *Screen) listCharges(p *State, body *params.Body, now counters.Instant) Step {
	p.listRuleCharges()
	if p.unlimited || p.preflight {
		return Pass
	}
	r := reader{Screen: s, p: p, body: body, now: now}
	for i, route := range p.routes {
		for _, l := range route.limits {
			if i > 0 && p.owes(l) {
				continue
			}
			if step := r.listCharge(l); step != Pass {
				return step
			}
		}
	}
	return Pass
}

func (p *State) owes(l *limit) bool {
	return slices.ContainsFunc(p.charges, func(c charge) bool { return c.limit == l })
}

func (r *reader) listCharge(l *limit) Step {
	r.welcome = l.IfMissing == policy.CountByAddress && l.anonymous == l.own
	r.uncapped = l.Credits > l.Initial
	value, result := r.readAll(l.by)
	counter := l.own
	switch {
	case result == found:
	case result >= unread && l.IfMissing == policy.Refuse:
		return r.refuseMissing(r.p, l)
	case result == missing && l.IfMissing == policy.Skip:
		return Pass
	default:
		value, counter = r.p.key, l.anonymous
	}
	if l.accounts != nil && r.p.Client.Is6() && (result != found || slices.ContainsFunc(l.by, r.isInvented)) {
		if site := counters.SubnetKey(r.p.Client); l.accounts.Key(site, site.Join(value), r.now) == site {
			value = site
		}
	}
	if !counter.isOff() && (counter.credits == nil || r.ledger != nil) {
		r.p.addCharge(l, counter, value)
	}
	return Pass
}

func (p *State) addCharge(l *limit, c *counter, value counters.Key) {
	p.charges = append(p.charges, charge{})
	last := &p.charges[len(p.charges)-1]
	last.limit, last.counter, last.key, last.byAddress = l, c, value, value == p.key && !l.goesBy(fromSubnet)
}

func (s *Screen) refuseMissing(p *State, l *limit) Step {
	l.tally.refuse(p.Loop)
	refusal := Refusal{Reason: MissingKey, Limit: l.name}
	if slices.ContainsFunc(l.by, (*key).readsToken) {
		refusal.Cause = ErrNoToken
	}
	if l.DryRun {
		p.Spared = append(p.Spared, refusal)
		return Pass
	}
	return s.turnAway(p, refusal, nil)
}

// peekByAddress comes before costly work, and refuses if a limit that needs none of it is spent.
func (s *Screen) peekByAddress(p *State, now counters.Instant) Step {
	if p.unlimited || p.preflight || s.policy.DryRun {
		return Pass
	}
	r := reader{Screen: s, p: p, now: now}
	for _, l := range p.Route.limits {
		if !l.own.isOff() && (l.goesBy(fromAddress) || l.goesBy(fromSubnet)) {
			value, _ := r.read(l.by[0])
			p.addCharge(l, l.own, value)
		}
	}
	var d counters.Decision
	if i := p.peekFrom(0, &d, now); i >= 0 {
		return s.refuseCharges(p, i, d, now)
	}
	clear(p.charges)
	p.charges = p.charges[:0]
	return Pass
}

// peek leaves its decision in d. Decisions go by pointer here, because copying one costs nearly as much as making it.
func (c *charge) peek(d *counters.Decision, now counters.Instant) (refused bool) {
	switch {
	case c.counter.credits != nil:
		return false
	case c.counter.gauge != nil:
		*d = c.counter.gauge.Peek(c.key, now)
	default:
		c.counter.rate.PeekInto(d, c.key, now)
	}
	return d.Outcome == counters.Refuse || d.Outcome == counters.Unavailable
}

// peekFrom finds the first charge that would be refused; -1 if there is none.
func (p *State) peekFrom(first int, d *counters.Decision, now counters.Instant) int {
	for i := first; i < len(p.charges); i++ {
		if c := &p.charges[i]; !c.limit.DryRun && c.peek(d, now) {
			return i
		}
	}
	return -1
}

func (c *charge) take(d *counters.Decision, late bool, now counters.Instant) {
	switch gauge := c.counter.gauge; {
	case c.inquiry != nil || c.counter.credits != nil:
		d.Outcome = counters.NeedRedis
	case gauge != nil:
		c.slot, *d = gauge.Acquire(c.key, now)
		if d.Outcome == counters.Unsynced && late {
			c.slot, *d = gauge.AcquireUnsynced(c.key, now)
		}
	default:
		c.counter.rate.TakeInto(d, c.key, now)
		if d.Outcome == counters.Unsynced && late {
			*d = c.counter.rate.TakeUnsynced(c.key, now)
		}
	}
}

func (c *charge) giveBack(now counters.Instant) {
	c.state, c.warn = owed, false
	if c.counter.rate != nil {
		c.counter.rate.Refund(c.key, now)
	}
	c.slot.Release()
	c.slot = counters.Slot{}
}

// spend checks all charges and then takes them, narrowest first. Taking the first is its check.
func (s *Screen) spend(p *State, now counters.Instant) Step {
	var d counters.Decision
	if p.next == p.settled && p.next+1 < len(p.charges) && p.charges[p.next].inquiry == nil {
		if i := p.peekFrom(p.next+1, &d, now); i >= 0 {
			return s.refuseCharges(p, i, d, now)
		}
	}
	for ; p.next < len(p.charges); p.next++ {
		c := &p.charges[p.next]
		c.take(&d, p.RedisLate, now)
		if d.Outcome == counters.NeedRedis && !s.inquire(p, c, &d, now) {
			return Await
		}
		switch {
		case d.Outcome == counters.Unsynced:
			return NeedRedis
		case d.Outcome == counters.Pass || d.Outcome == counters.Delay:
			s.noteAdmission(p, c, &d)
		case c.limit.DryRun:
			p.Spared = append(p.Spared, s.noteRefusal(p, c, d, now))
		default:
			return s.refuseCharges(p, p.next, d, now)
		}
	}
	for i := p.settled; i < len(p.charges); i++ {
		if c := &p.charges[i]; c.state == taken {
			c.limit.tally.pass(p.Loop)
		}
	}
	s.vouch(p, now)
	return Pass
}

func (s *Screen) noteAdmission(p *State, c *charge, d *counters.Decision) {
	l := c.limit
	c.state, c.remaining, c.reset, c.warn = taken, d.Remaining, d.Reset, d.Warn
	if l.WarnAt > 0 && c.counter.rate == nil {
		quota := max(int64(l.Concurrent), l.Initial)
		c.warn = float64(quota-d.Remaining)*100 >= float64(quota)*float64(l.WarnAt)
	}
	if !l.DryRun && !s.policy.DryRun {
		p.Delay = max(p.Delay, d.Delay)
	}
	if d.Warn && d.First {
		s.logNearLimit(p, l)
	}
}

// refuseCharges gives back what was taken. The refusal names the narrowest limit that is spent, and
// the longest wait, so that a client that waits as told is served.
func (s *Screen) refuseCharges(p *State, culprit int, d counters.Decision, now counters.Instant) Step {
	var refusal Refusal
	var reply *policy.Reply
	for i := p.settled; i < len(p.charges); i++ {
		c, decision := &p.charges[i], d
		if c.state == taken {
			c.giveBack(now)
			continue
		}
		if c.limit.DryRun || i != culprit && !c.peek(&decision, now) {
			continue
		}
		own := s.noteRefusal(p, c, decision, now)
		if refusal.Reason == None {
			refusal = own
		}
		refusal.RetryAfter = max(refusal.RetryAfter, own.RetryAfter)
		if reply == nil {
			reply = c.limit.Reply
		}
	}
	p.Delay = 0
	return s.turnAway(p, refusal, reply)
}

// noteRefusal counts one limit's refusal and describes it.
func (s *Screen) noteRefusal(p *State, c *charge, d counters.Decision, now counters.Instant) Refusal {
	c.state, c.remaining, c.reset = refused, 0, max(d.RetryAfter, time.Second)
	c.limit.tally.refuse(p.Loop)
	if d.Flood && c.byAddress && !c.limit.DryRun {
		s.record(p, counters.Flood, now)
	}
	refusal := Refusal{Reason: Rate, Limit: c.limit.name, Setting: c.counter.setting, RetryAfter: d.RetryAfter}
	if rule, isRule := strings.CutPrefix(c.limit.name, RulePrefix); isRule {
		refusal.Rule = rule
	}
	if d.NoLedger {
		refusal.Reason, refusal.Setting = LedgerDown, ""
	} else if d.Outcome == counters.Unavailable {
		refusal.Reason, refusal.Setting = RedisDown, ""
	} else if c.counter.gauge != nil {
		refusal.Reason = Concurrency
	} else if c.counter.credits != nil {
		refusal.Reason = Credits
	}
	return refusal
}
