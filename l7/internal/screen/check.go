package screen

import (
	"slices"
	"time"

	"seawall/counters"
	"seawall/l7/internal/classifier"
	"seawall/l7/internal/wire"
)

// stage is a part of Check. It is done when it answers Pass.
type stage uint8

const (
	atHead stage = iota
	atAddress
	atSignature
	atBody
	atIdentity
	atLimits
	atDelay
	atEnd
	atMissLimit
	atMissDelay
)

// Check screens a request. Unless it answers Pass, Refuse or Answer, the caller does what it asks and calls again.
func (s *Screen) Check(p *State, now counters.Instant) Step {
	for ; p.stage < atEnd; p.stage, p.next = p.stage+1, 0 {
		var step Step
		switch p.stage {
		case atHead:
			step = s.checkHead(p, now)
		case atAddress:
			step = s.checkAddress(p, now)
			if step == Pass && s.router == nil && s.tokens == nil && len(p.rules) == 0 && p.Route.isPlain() {
				p.stage = atDelay
			}
		case atSignature:
			step = s.checkSignatures(p, now)
		case atBody:
			step = s.askForFields(p, now)
		case atIdentity:
			step = s.identify(p, now)
		case atLimits:
			step = s.spend(p, now)
		case atDelay:
			p.next++
			if p.Delay > 0 && p.next == 1 {
				step = Delay
			}
		}
		if step != Pass {
			return step
		}
	}
	if s.editsFields {
		p.Cohort()
		s.RemoveProtected(&p.Request.Fields)
	}
	return Pass
}

// CheckMiss spends the route's miss limit, for a request that has passed and is not answered from the
// cache. It resumes like Check.
func (s *Screen) CheckMiss(p *State, now counters.Instant) Step {
	if p.stage == atEnd {
		p.stage, p.settled, p.Delay, p.RedisLate = atMissLimit, len(p.charges), 0, false
		p.next = p.settled
		if l := p.Route.missLimit; l != nil && !p.unlimited && !p.preflight && !p.owes(l) {
			r := reader{Screen: s, p: p, now: now}
			if step := r.listCharge(l); step != Pass {
				return step
			}
		}
	}
	if p.stage == atMissLimit {
		if step := s.spend(p, now); step != Pass {
			return step
		}
		p.stage = atMissDelay
		if p.Delay > 0 {
			return Delay
		}
	}
	return Pass
}

// Allowed reports whether the client is on the allow list.
func (p *State) Allowed() bool { return p.allowed }

// BodyCap returns the largest body that the request may have, or 0 for any.
func (p *State) BodyCap() int64 { return p.bodyCap }

// Tightened reports whether the joint rule holds the client on this route, or its score does everywhere.
func (s *Screen) Tightened(p *State, now counters.Instant) bool {
	return p.tightened || !p.unlimited && s.score.Restrains(p.key, now)
}

func (r *Route) isPlain() bool { return r.signature == nil && r.Honeypot == nil && len(r.limits) == 0 }

func (s *Screen) isBanned(p *State, now counters.Instant) bool {
	if !p.Bans || p.allowed || p.Route.Exempt || s.policy.DryRun || p.Trusted.Contains(p.Client) {
		return false
	}
	_, automatically := s.score.Banned(p.key, now)
	return automatically || p.Banned.Contains(p.Client)
}

// checkHead applies the lists, the bans, the rules and what the route says of the head.
func (s *Screen) checkHead(p *State, now counters.Instant) Step {
	lists := s.lists.Load()
	p.key, p.allowed = counters.AddrKey(p.Client, s.policy.IPv6Prefix), lists.allow.Contains(p.Client)
	if !p.allowed && lists.deny.Contains(p.Client) {
		p.Route = s.defaultRoute()
		return p.refuse(Refusal{Reason: Denied})
	}
	unrouted := None
	p.Atlas = s.Atlas
	if rules := s.rules.Load(); rules != nil && !p.allowed {
		unrouted = s.findRules(p, rules, now)
	}
	unrouted = max(unrouted, s.route(p, now))
	if p.WantsRank && s.isBanned(p, now) {
		p.SetRank(classifier.Stranger) // so that it starts no check, and waits for none
		return s.checkHead(p, now)
	} else if p.WantsRank {
		s.recognize(p, now)
		return NeedRank
	}
	p.unlimited, p.preflight = p.allowed || p.Route.Exempt, p.Request.IsPreflight()
	if p.Bans && !p.unlimited {
		if p.Banned.Contains(p.Client) && !p.Trusted.Contains(p.Client) {
			return p.refuse(Refusal{Reason: Banned, Setting: "seawall unban"})
		}
		if left, banned := s.score.Banned(p.key, now); banned && !p.Trusted.Contains(p.Client) &&
			s.turnAway(p, Refusal{Reason: Banned, RetryAfter: left}, nil) != Pass {
			return Refuse
		}
	}
	if unrouted != None {
		return p.refuse(Refusal{Reason: unrouted, RetryAfter: s.policy.Default.Rate.Per / time.Duration(max(1, s.policy.Default.Rate.Count))})
	}
	if len(p.rules) > 0 && p.applyRules() != Pass {
		return Refuse
	}
	if len(s.policy.Sites) > 0 && p.Route == s.defaultRoute() {
		return p.refuse(Refusal{Reason: NoRoute, Setting: "the hosts of the sites, or --domain"})
	}
	if s.policy.RoutesOnly && p.Route == s.defaultRoute() {
		return p.refuse(Refusal{Reason: NoRoute})
	}
	for _, route := range p.routes {
		if route.Deny && !route.AllowFrom.Contains(p.Client) {
			p.Route = route
			return p.refuse(Refusal{Reason: Denied, Setting: "the route's deny or allow_from"})
		}
	}
	return p.checkCap(p.Request.BodySize)
}

func (p *State) checkCap(size int64) Step {
	switch {
	case p.bodyCap == 0 || size <= p.bodyCap:
		return Pass
	case p.Route.Name == "":
		return p.refuse(Refusal{Reason: Size})
	}
	return p.refuse(Refusal{Reason: Size, Setting: "the route's max_body, or --max-body"})
}

// checkAddress applies the limit per address and the joint rule.
func (s *Screen) checkAddress(p *State, now counters.Instant) (step Step) {
	switch {
	case p.unlimited:
		return Pass
	case p.preflight:
		return s.takeAddress(p, s.defaultRoute().address, now)
	}
	for ; p.next < len(p.routes) && step == Pass; p.next++ {
		l := p.routes[p.next].address
		if p.next > 0 && slices.ContainsFunc(p.routes[:p.next], func(r *Route) bool { return r.address == l }) {
			continue
		}
		step = s.takeAddress(p, l, now)
		if step == NeedRedis {
			return step
		}
	}
	// The joint rule goes by the rate that is offered, so it sees refused requests too.
	for _, route := range p.routes {
		if route.risk == nil {
			continue
		}
		assessment := route.risk.Observe(p.key, p.Request.BodySize, now)
		if p.Request.BodySize == wire.Chunked && (p.weighed == nil || route.RiskSize < p.weighed.RiskSize) {
			p.weighed, p.riskCapped = route, assessment.BodyCap > 0
		}
		assessment.Refuse = assessment.Refuse && step == Pass
		step = max(step, s.applyRisk(p, route, &assessment))
	}
	return step
}

func (s *Screen) takeAddress(p *State, l *limit, now counters.Instant) Step {
	if l == nil {
		return Pass
	}
	var d counters.Decision
	l.own.rate.TakeInto(&d, p.key, now)
	if d.Outcome == counters.Unsynced {
		if !p.RedisLate {
			return NeedRedis
		}
		d = l.own.rate.TakeUnsynced(p.key, now)
	}
	if d.Outcome == counters.Pass {
		l.tally.pass(p.Loop)
		return Pass
	}
	c := charge{limit: l, counter: l.own, byAddress: true}
	refusal := s.noteRefusal(p, &c, d, now)
	if len(p.Route.limits) > 0 && !s.policy.DryRun {
		p.charges = append(p.charges, c)
	}
	return s.turnAway(p, refusal, nil)
}

// CheckSize screens a body of unknown length that has grown to size.
func (s *Screen) CheckSize(p *State, size int64, now counters.Instant) Step {
	route := p.weighed
	if step := p.checkCap(size); step != Pass || route == nil || size <= route.RiskSize {
		return step
	}
	p.weighed = nil
	assessment := route.risk.Oversize(p.key, size, now)
	assessment.Refuse = p.riskCapped || assessment.Refuse
	return s.applyRisk(p, route, &assessment)
}

func (s *Screen) applyRisk(p *State, route *Route, assessment *counters.Assessment) Step {
	p.tightened = p.tightened || assessment.State == counters.Tightened
	if !assessment.Changed && !assessment.Refuse {
		return Pass
	}
	setting := ""
	if route.Name != "" {
		setting = "the route's risk, or --risk-size and --risk-rate"
	}
	if assessment.Changed {
		s.logState(p, assessment.State, route, setting)
	}
	if assessment.Refuse {
		return s.turnAway(p, Refusal{Reason: Joint, Setting: setting, RetryAfter: assessment.RetryAfter}, nil)
	}
	return Pass
}
