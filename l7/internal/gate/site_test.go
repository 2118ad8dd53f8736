//go:build !race

package gate

import (
	"time"

	"seawall/counters"
	"seawall/l7/internal/classifier"
	"seawall/l7/internal/ladder"
	"seawall/l7/internal/limiter"
)

const (
	assetsPerPage = 3
	solvingTime   = 500 * time.Millisecond
	roundTrip     = 10 * time.Millisecond
	networks      = 1024
)

// Shapes beside those of the browsers, which are 0 to 3.
const (
	toolShape = 10 + iota
	_
	_
	crawlerShape
	fleetShape
)

// site is a world with browsers, cookies and sessions.
type site struct {
	*world
	pageTime time.Duration
	// confirmed holds the sessions that each node knows to be signed in.
	confirmed map[[2]uint64]bool
}

func newSite(seed uint64, pageTime time.Duration, nodes, workers int) *site {
	settings := Settings{Seats: limiter.Auto, Shield: true}
	return &site{world: newWorld(seed, settings, nodes, workers), pageTime: pageTime, confirmed: map[[2]uint64]bool{}}
}

func (s *site) deadline() time.Duration { return 2*time.Second + 2*s.pageTime }

// capacity is in pages a second.
func (s *site) capacity() float64 { return float64(len(s.freeAt)) / s.pageTime.Seconds() }

// client is a browser, a tool or a bot.
type client struct {
	address, shape uint64
	cookie         classifier.Cookie
	// lastVisit and network are in the cookie too.
	lastVisit uint32
	network   uint64
	work      uint64
	session   uint64

	isMember, isCrawler, isTool   bool
	keepsCookies, solves, rotates bool
	skipsAssets                   bool
}

func (s *site) freshAddress() uint64 { return s.random.Uint64() }

func (s *site) browserShape() uint64 {
	return name(shapes, []int{0, 0, 0, 0, 0, 0, 1, 1, 2, 3}[s.random.IntN(10)])
}

func (s *site) newBrowser() *client {
	return &client{address: s.freshAddress(), shape: s.browserShape(), keepsCookies: true, solves: true}
}

func (s *site) seconds() uint32 { return uint32(time.Duration(s.now) / time.Second) }

// request describes a client's next request as the proxy would.
func (s *site) request(c *client, node int, kind uint64, isPage bool) *Request {
	if c.rotates {
		c.address = s.freshAddress()
	}
	r := &Request{Kind: kind, Challengeable: isPage && !c.isTool}
	r.Evidence = classifier.Evidence{
		Address: c.address, Subnet: name(subnets, int(c.address%networks)), Cohort: c.shape, Cookie: c.cookie, Work: c.work,
		Navigation: r.Challengeable, Crawler: c.isCrawler, Member: s.confirmed[[2]uint64{uint64(node), c.session}],
	}
	if r.Navigation {
		r.Purpose = limiter.Page
	} else if !isPage {
		r.Purpose = limiter.Asset
	}
	r.Kind = name(int(r.Purpose), int(kind))
	r.Cookie.SameNetwork = c.cookie.ID != 0 && c.network == r.Subnet
	switch {
	case r.Member:
		r.Account = c.session
	case r.Crawler:
		r.Account = name(accounts, 0)
	default:
		r.Session = c.session != 0
	}
	return r
}

// setCookie follows the rules of the history package.
func (s *site) setCookie(c *client, r *Request, served, overloaded bool) {
	now := s.seconds()
	gap := max(2, c.lastVisit-c.cookie.First)
	if overloaded {
		gap = 3600
	}
	if !c.keepsCookies || c.cookie.Visits > 0 && now-c.lastVisit < gap {
		return
	}
	if c.cookie.ID == 0 {
		c.cookie = classifier.Cookie{ID: s.random.Uint64(), First: now}
	}
	if c.lastVisit, c.network = now, r.Subnet; served {
		c.cookie.Visits++
	}
}

func (s *site) ask(c *client, kind uint64, cost time.Duration, isPage bool, began counters.Instant, then func(ladder.Step)) {
	node := s.random.IntN(len(s.gates))
	r, gate := s.request(c, node, kind, isPage), s.gates[node]
	s.send(gate, r, cost, s.deadline()-s.now.Sub(began), func(o outcome) {
		if r.Navigation && (o.served || o.step == ladder.Cookie) {
			s.setCookie(c, r, o.served, gate.Overloaded(s.now))
		}
		if o.served && r.Session && c.isMember {
			s.checkSession(c, node, *r)
		}
		then(o.step)
	})
}

func (s *site) checkSession(c *client, node int, r Request) {
	r.Kind, r.Purpose, r.Navigation, r.Challengeable = name(assetKind, 1), limiter.Other, false, false
	s.send(s.gates[node], &r, s.pageTime/50, 0, func(o outcome) {
		if o.served {
			s.confirmed[[2]uint64{uint64(node), c.session}] = true
		}
	})
}

// view loads a page and then its assets, and climbs the rungs that the client can.
func (s *site) view(c *client, count *tally, late func(began counters.Instant)) {
	began, kind, challenged := s.now, name(pageKinds, s.random.IntN(6)), false
	cost := s.pageTime/2 + time.Duration(s.random.Int64N(int64(s.pageTime)))
	count.asked++
	end := func(served bool) {
		if served {
			count.served++
			count.latencies = append(count.latencies, s.now.Sub(began))
		}
		if served && s.now.Sub(began) <= s.deadline() {
			count.inTime++
		} else if late != nil {
			late(began)
		}
	}
	var load func()
	onPage := func(step ladder.Step) {
		if (step == ladder.Cookie || step == ladder.Work) && !challenged {
			challenged = true
			count.challenged++
		}
		switch {
		case step == ladder.Wait:
			s.loadAssets(c, began, end)
		case step == ladder.Cookie && c.keepsCookies:
			s.after(roundTrip, load)
		case step == ladder.Work && c.solves:
			c.work = c.cookie.ID
			s.after(solvingTime, load)
		default:
			end(false)
		}
	}
	load = func() { s.ask(c, kind, cost, true, began, onPage) }
	load()
}

func (s *site) loadAssets(c *client, began counters.Instant, end func(served bool)) {
	if c.isTool || c.skipsAssets {
		end(true)
		return
	}
	left, whole := assetsPerPage, true
	for range assetsPerPage {
		s.ask(c, name(assetKind, 0), min(s.pageTime/20, time.Millisecond), false, began, func(step ladder.Step) {
			whole = whole && step == ladder.Wait
			if left--; left == 0 {
				end(whole)
			}
		})
	}
}
