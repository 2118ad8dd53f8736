package shield

import (
	"time"

	"seawall/counters"
	"seawall/l7/internal/browser"
	"seawall/l7/internal/classifier"
	"seawall/l7/internal/crawler"
	"seawall/l7/internal/gate"
	"seawall/l7/internal/limiter"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
	"seawall/netedge"
)

// A crawler's request waits for up to crawlerPatience to be verified, and looks every crawlerPoll.
const crawlerPatience, crawlerPoll = 500 * time.Millisecond, 25 * time.Millisecond

// Evidence returns the request as the gate sees it, which is gathered once.
func (s *Step) Evidence() *gate.Request {
	e, r := &s.ticket.Request, s.r
	if s.described {
		return e
	}
	s.described = true
	*e = gate.Request{Route: r.Route.Index, Purpose: purposeOf(r.Request), Demoted: s.screen.Demoted()}
	e.Kind = limiter.KindOf(e.Route, e.Purpose, r.Method, r.Target)
	e.Tenant = s.identify(&e.Evidence).Hash()
	e.Navigation, e.Unsafe = e.Purpose == limiter.Page, !r.Replayable()
	if s.settings.on {
		e.Agent, e.Challengeable = s.agent, !e.Demoted && s.mayMeetRung()
	}
	return e
}

// identify fills in who is asking, and returns the tenant.
func (s *Step) identify(e *classifier.Evidence) counters.Key {
	address, client, tenant := s.screen.Parties()
	e.Address, e.Subnet, e.Account = address.Hash(), counters.SubnetKey(s.r.Client).Hash(), client.Hash()
	e.Member, e.Suspect = s.isVouchedFor(), s.screen.Tightened()
	switch {
	case s.settings.on:
		s.addShieldEvidence(e)
	case s.outcome.HasPass:
		e.Work = e.Address
	}
	return tenant
}

func (s *Step) isVouchedFor() bool {
	return s.screen.Allowed() || s.action() == policy.ActionTrust || s.screen.Verified()
}

func (s *Step) action() policy.Action {
	_, action := s.screen.Rule()
	return action
}

func purposeOf(r *wire.Request) limiter.Purpose {
	switch {
	case browser.IsNavigation(r):
		return limiter.Page
	case browser.IsAsset(r):
		return limiter.Asset
	}
	return limiter.Other
}

func (s *Step) addShieldEvidence(e *classifier.Evidence) {
	e.Cohort, e.Work, s.agent = s.screen.Subject().Cohort(), s.workID, s.r.Named("user-agent")
	e.Cookie = classifier.Cookie{ID: s.visit.ID, First: s.visit.First, Visits: s.visit.Visits, SameNetwork: s.sameNetwork}
	if !e.Member {
		s.addSession(e)
	}
	if !e.Member {
		s.addCrawler(e)
	}
}

func (s *Step) addCrawler(e *classifier.Evidence) {
	name, verdict := s.settings.crawlers.Check(s.agent, s.r.Client, s.now())
	e.Crawler, s.crawlerPending = verdict == crawler.Verified, verdict == crawler.Pending
	if e.Crawler {
		e.Account = counters.TextKey([]byte(name)).Hash()
	}
}

// awaitCrawler holds a request back while its claim is being verified, if its rank would matter.
func (s *Step) awaitCrawler(e *gate.Request) error {
	if !s.crawlerPending || s.settings.dryRun || !s.overloaded() {
		return nil
	}
	for until := s.now().Add(crawlerPatience); s.crawlerPending && s.now() < until; {
		if err := s.r.WaitUntil(netedge.Queued, s.now().Add(crawlerPoll)); err != nil {
			return err
		}
		s.addCrawler(&e.Evidence)
	}
	return nil
}

// overloaded reports whether the request's upstream is.
func (s *Step) overloaded() bool { return s.route.gate != nil && s.route.gate.Overloaded(s.now()) }

// Regular reports whether the request would not queue among strangers.
func (s *Step) Regular() bool {
	if s.route.gate == nil {
		return true
	}
	rank, _ := s.route.gate.Rank(s.Evidence(), s.now())
	s.setRank(rank)
	return rank != classifier.Stranger
}

func (s *Step) setRank(rank classifier.Rank) { s.outcome.Rank, s.outcome.HasRank = rank, true }

// CreditHit gives a client that the cache answers the history that a reply from the upstream would have.
func (s *Step) CreditHit() {
	if s.route.gate != nil {
		s.setRank(s.route.gate.Served(s.Evidence(), s.now()))
	}
}
