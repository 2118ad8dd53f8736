package l7

import (
	"errors"
	"time"

	"seawall/counters"
	"seawall/l7/internal/classifier"
	"seawall/l7/internal/cohort"
	"seawall/l7/internal/crawler"
	"seawall/l7/internal/gate"
	"seawall/l7/internal/limiter"
	"seawall/l7/internal/member"
	"seawall/l7/internal/wire"
	"seawall/netedge"
)

// A crawler's request waits for up to crawlerPatience to be verified, and looks every crawlerPoll.
const crawlerPatience, crawlerPoll = 500 * time.Millisecond, 25 * time.Millisecond

// ranking is what an exchange knows of who is asking.
type ranking struct {
	// described is set once the ticket has its request, and ranked once a gate has given that a rank.
	described, ranked bool
	rank              classifier.Rank
	// passedChallenge is set for the holder of a pass.
	passedChallenge bool
	crawlerPending  bool
}

// asGateSees gathers the request's evidence, once.
func (x *exchange) asGateSees() *gate.Request {
	r, p, s := &x.ticket.Request, &x.passage, x.snapshot.screen
	if x.described {
		return r
	}
	x.described = true
	address, client, tenant := s.Parties(p, x.conn.Now())
	*r = gate.Request{Tenant: tenant.Hash(), Route: p.Route.Index, Purpose: purposeOf(&x.request)}
	r.Kind = limiter.KindOf(r.Route, r.Purpose, x.request.Method, x.request.Target)
	r.Address, r.Subnet, r.Account = address.Hash(), counters.SubnetKey(p.Client).Hash(), client.Hash()
	r.Member, r.Suspect = p.Allowed() || s.Verified(p), s.Tightened(p, x.conn.Now())
	r.Navigation, r.Unsafe = r.Purpose == limiter.Page, !x.request.Replayable()
	switch {
	case x.snapshot.shield.on:
		x.addShieldEvidence(r)
	case x.passedChallenge:
		r.Work = r.Address
	}
	return r
}

func purposeOf(r *wire.Request) limiter.Purpose {
	switch {
	case isNavigation(r):
		return limiter.Page
	case isAsset(r):
		return limiter.Asset
	}
	return limiter.Other
}

func (x *exchange) addShieldEvidence(r *gate.Request) {
	b := &x.browser
	r.Cohort, r.Agent = cohort.Of(&x.request, x.conn.SteadyJA4(), x.peerSpeaksForClient()), x.request.Named("user-agent")
	r.Cookie = classifier.Cookie{ID: b.visit.ID, First: b.visit.First, Visits: b.visit.Visits, SameNetwork: b.sameNetwork}
	r.Work, r.Challengeable = b.workID, x.mayMeetRung()
	if !r.Member {
		x.addSession(r)
	}
	if !r.Member {
		x.addCrawler(r)
	}
}

func (x *exchange) addSession(r *gate.Request) {
	rules := x.snapshot.shield.members
	if rules == nil || !x.request.Has(wire.Cookie) {
		return
	}
	session := x.proxy.members.Lookup(rules, x.request.Host, &x.request, x.underPressure(), x.conn.Now())
	r.Member, r.Session = session.State == member.Confirmed, session.State == member.Unconfirmed
	if r.Member {
		r.Account = session.Account.Hash()
	}
	if session.Check != nil {
		x.checkInBackground(session.Check, r)
	}
}

func (x *exchange) addCrawler(r *gate.Request) {
	name, verdict := x.proxy.crawlers.Check(r.Agent, x.passage.Client, x.conn.Now())
	r.Crawler, x.crawlerPending = verdict == crawler.Verified, verdict == crawler.Pending
	if r.Crawler {
		r.Account = counters.TextKey([]byte(name)).Hash()
	}
}

// awaitCrawler holds a request back while its claim is being verified, if its rank would matter.
func (x *exchange) awaitCrawler(r *gate.Request) error {
	if !x.crawlerPending || x.snapshot.shield.dryRun || !x.underPressure() {
		return nil
	}
	for until := x.conn.Now().Add(crawlerPatience); x.crawlerPending && x.conn.Now() < until; x.addCrawler(r) {
		err := x.wait(netedge.Queued, x.conn.Now().Add(crawlerPoll))
		if err != nil && !errors.Is(err, netedge.ErrDeadline) {
			return err
		}
	}
	return nil
}

func (x *exchange) gate() *gate.Gate {
	if target := x.target(); target != nil {
		return target.gate
	}
	return nil
}

// underPressure reports whether the request's upstream is overloaded.
func (x *exchange) underPressure() bool {
	g := x.gate()
	return g != nil && g.Overloaded(x.conn.Now())
}

// rankSparesChallenge reports whether the request's rank keeps every rung from it.
// A crawler that is still being verified is spared too; the budget for that bounds their number.
func (x *exchange) rankSparesChallenge() bool {
	return x.gate() != nil && (x.inGoodStanding() || x.crawlerPending)
}

// inGoodStanding reports whether the request would not queue among strangers.
func (x *exchange) inGoodStanding() bool {
	g := x.gate()
	if g == nil {
		return true
	}
	x.rank, _ = g.Rank(x.asGateSees(), x.conn.Now())
	x.ranked = true
	return x.rank != classifier.Stranger
}

// overloaded is asked once, for a stranger's request that is turned away if so.
func (x *exchange) overloaded() bool {
	g := x.gate()
	return g != nil && g.TurnsAway(x.asGateSees(), x.conn.Now())
}
