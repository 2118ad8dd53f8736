package l7

import (
	"errors"
	"slices"
	"strings"
	"sync/atomic"

	"seawall/l7/internal/cache"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/wire"
	"seawall/l7/policy"
	"seawall/netedge"
)

// maxFlights caps the fetches of others that one request waits for, before it makes its own. The first
// may only show what the reply varies by.
const maxFlights = 2

// cacheState outlives a policy.
type cacheState struct {
	// store is guarded by Proxy.applying; requests use their snapshot's.
	store      *cache.Cache
	refreshing atomic.Int32
}

// cachePolicy is a snapshot's part. With the cache off it is zero.
type cachePolicy struct {
	store *cache.Cache
	// rules go by the routes' indexes; nil for a route that is not cached.
	rules []*cache.Rules
	// filters are the rules that shorten a query.
	filters []*cache.Rules
	// replaced finds the fields that response_headers replaces; nil if there are none.
	replaced func(name []byte) bool
}

// apply keeps the stored replies, unless the cache is turned off and so would miss invalidations.
func (s *cacheState) apply(rules *policy.Policy, routes []*screen.Route) (p cachePolicy) {
	switch {
	case rules.CacheSize <= 0:
		s.store = nil
		return p
	case s.store == nil:
		s.store = cache.New(rules.CacheSize)
	default:
		s.store.Resize(rules.CacheSize)
	}
	p.store, p.rules = s.store, make([]*cache.Rules, len(routes))
	for i, route := range routes {
		if route.Cache.Off || route.LongPoll {
			continue
		}
		if p.rules[i] = cache.NewRules(route.Upstream, &route.Cache); route.Cache.KeepQuery != nil {
			p.filters = append(p.filters, p.rules[i])
		}
	}
	var names []string
	for name := range rules.ResponseHeaders {
		names = append(names, strings.ToLower(name))
	}
	if names != nil {
		p.replaced = func(name []byte) bool {
			return slices.ContainsFunc(names, func(replaced string) bool { return wire.EqualFold(name, replaced) })
		}
	}
	return p
}

// cacheUse is a request's dealings with the cache.
type cacheUse struct {
	lookup cache.Lookup
	// added holds the screen's lines for the upstream.
	added []byte
	cacheProgress
}

type cacheProgress struct {
	// forwarded is why the request goes to the upstream, in the words of Cache-Status.
	forwarded string
	// fetching is set once a request that the cache could answer is on its way to the upstream.
	fetching bool
	// background marks a refresh that has no client.
	background bool
	// instead answers in place of the upstream's reply, whose status was insteadOf.
	instead   *cache.Entry
	insteadOf int
}

func (u *cacheUse) end() {
	u.lookup.End()
	u.cacheProgress = cacheProgress{}
}

// answer finds the reply to a request that has passed: in the cache, or at the upstream.
func (x *exchange) answer() error {
	p, u, r := &x.snapshot.cache, &x.cache, &x.request
	if p.store == nil || p.rules[x.passage.Route.Index] == nil {
		return x.fetch()
	}
	if string(r.Method) != "GET" && !r.IsHead() {
		u.forwarded = "method"
		return x.fetch()
	}
	u.added = x.passage.AppendRequestFields(u.added[:0])
	way := cache.Way{
		Secure: x.passage.Secure, Proxied: x.peerSpeaksForClient(), Verified: x.snapshot.screen.Verified(&x.passage), Added: u.added,
	}
	// A path that can be read in several ways may be that of a route with other terms.
	if len(x.passage.Routes()) > 1 || !u.lookup.Begin(p.store, p.rules[x.passage.Route.Index], r, way) {
		return x.bypassCache()
	}
	err := x.answerByCache()
	u.lookup.Abandon()
	return err
}

// fetch takes a request that the cache has no part in to the upstream.
func (x *exchange) fetch() error {
	err := x.challengeInOverload()
	if err == nil && x.cache.forwarded == "bypass" {
		err = x.screen((*screen.Screen).CheckMiss)
	}
	if err == nil {
		err = x.takeSeat()
	}
	if err == nil {
		err = x.forward()
	}
	return err
}

// bypassCache spends the miss limit too, or an invented cookie would be a way round that.
func (x *exchange) bypassCache() error {
	x.cache.end()
	x.cache.forwarded, x.composed = "bypass", false
	return x.fetch()
}

func (x *exchange) answerByCache() error {
	lookup := &x.cache.lookup
	for admitted, flights := false, 0; ; {
		entry, now := lookup.Find(), x.conn.Now()
		if entry != nil && entry.UsableWhileRevalidating(now) {
			if !entry.Fresh(now) {
				x.refreshInBackground()
			}
			return x.replay(entry, "")
		}
		if x.cache.forwarded = "uri-miss"; entry != nil {
			x.cache.forwarded = "stale"
		}
		if lookup.Uncacheable(now) {
			return x.fetchAlone()
		}
		who := cache.Entrant{MayLead: admitted && lookup.CanLead(), InGoodStanding: x.inGoodStanding()}
		if flights < maxFlights {
			who.Waker = x.conn
		}
		switch role := lookup.Enter(who, now); {
		case role == cache.Leader:
			return x.fetchForCache()
		case role == cache.Waiter:
			if again, err := x.awaitFlight(who.InGoodStanding); !again {
				return err
			}
			flights++
		case admitted || !lookup.CanLead():
			return x.fetchAlone()
		default:
			// A request earns its way before it leads, so that nobody waits for one that is refused. The
			// refresh of a stored reply is free, so that a flood of misses cannot let popular pages lapse.
			if err := x.admitMiss(entry == nil); err != nil {
				return err
			}
			admitted = true
		}
	}
}

// admitMiss may be called again, and then spends nothing more.
func (x *exchange) admitMiss(spend bool) error {
	if err := x.challengeInOverload(); err != nil || !spend {
		return err
	}
	return x.screen((*screen.Screen).CheckMiss)
}

func (x *exchange) fetchAlone() error {
	if err := x.admitMiss(true); err != nil {
		return err
	}
	return x.fetchForCache()
}

// awaitFlight answers the request by the outcome of another's fetch, unless it is to start again.
func (x *exchange) awaitFlight(inGoodStanding bool) (again bool, err error) {
	lookup, awaited := &x.cache.lookup, netedge.Queued
	if inGoodStanding {
		awaited = 0
	}
	for {
		switch outcome, entry := lookup.Outcome(x.conn.Now()); outcome {
		case cache.Pending:
			if err = x.wait(awaited, lookup.Deadline()); err != nil && !errors.Is(err, netedge.ErrDeadline) {
				return false, err
			}
		case cache.Stored:
			return false, x.replay(entry, "; collapsed")
		case cache.Failed:
			if entry = lookup.Stale(x.conn.Now()); entry != nil {
				return false, x.replay(entry, staleOnError)
			}
			return true, nil
		case cache.Unshared:
			if x.conn.Broken() {
				return false, errLeft
			}
			return false, x.fetchAlone()
		default:
			return true, nil
		}
	}
}
