package l7

import (
	"errors"
	"strconv"

	"github.com/valyala/fasthttp"

	"seawall/counters"
	"seawall/l7/internal/cache"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/wire"
	"seawall/netedge"
)

const (
	// maxRefreshes caps those in the background. At the cap a stale reply is sent and left as it is.
	maxRefreshes = 256
	staleOnError = "; detail=stale-if-error"
)

// fetchForCache takes a request to the upstream, and stores the reply if it may.
func (x *exchange) fetchForCache() error {
	u, lookup, began := &x.cache, &x.cache.lookup, x.conn.Now()
	err := x.takeSeat()
	if lookup.Leads() || x.conn.Now() != began {
		// Another fetch may have ended since the cache was asked.
		if entry := lookup.Find(); entry != nil && entry.UsableWhileRevalidating(x.conn.Now()) && (err == nil || x.upstreamFailed(err)) {
			return x.replay(entry, "; collapsed")
		}
	}
	if err == nil {
		x.composeForCache()
		err = x.forwardForCache()
	}
	switch {
	case err == nil && u.insteadOf == fasthttp.StatusNotModified:
		return x.replay(u.instead, "; fwd-status=304")
	case err == nil && u.instead != nil:
		return x.replay(u.instead, "; fwd-status="+strconv.Itoa(u.insteadOf)+staleOnError)
	case x.upstreamFailed(err):
		lookup.Fail()
		if stale := lookup.Stale(x.conn.Now()); stale != nil && x.status == 0 {
			return x.replay(stale, staleOnError)
		}
	case err == nil && x.conn.Broken():
		return errLeft
	}
	return err
}

func (x *exchange) upstreamFailed(err error) bool {
	reason := x.passage.Refusal.Reason
	return errors.Is(err, errRefused) && (reason == screen.UpstreamError || reason == screen.UpstreamTimeout || reason == screen.Overload)
}

// composeForCache asks for just what is in the key, and as a leader only for news of what is stored.
func (x *exchange) composeForCache() {
	r, lookup := &x.request, &x.cache.lookup
	var validators []byte
	method, target := r.Method, r.Target
	if r.Target = lookup.Target(); lookup.Leads() {
		r.Method, validators = []byte("GET"), lookup.Revalidate()
	}
	if upstream := x.target(); upstream != nil {
		x.composeRequest(upstream.host)
		open := x.upstreamHead[:len(x.upstreamHead)-len("\r\n")]
		x.upstreamHead, x.composed = append(append(open, validators...), "\r\n"...), true
	}
	r.Method, r.Target = method, target
}

func (x *exchange) forwardForCache() error {
	x.cache.fetching = true
	x.cache.lookup.Depart(x.conn.Now())
	return x.forward()
}

// refreshInBackground starts the fetch that lets a stale reply be sent at once, unless one is under way.
func (x *exchange) refreshInBackground() {
	lookup, count := &x.cache.lookup, &x.proxy.cache.refreshing
	if count.Load() >= maxRefreshes || x.target() == nil ||
		lookup.Enter(cache.Entrant{MayLead: true, InGoodStanding: x.inGoodStanding()}, x.conn.Now()) != cache.Leader {
		return
	}
	x.composeForCache()
	// The request of the refresh is the head that the upstream gets, which outlasts this exchange.
	refresh := &exchange{proxy: x.proxy, worker: x.worker, snapshot: x.snapshot, upstreamHead: x.upstreamHead}
	x.upstreamHead, x.composed = nil, false
	if _, err := x.worker.parser.Request(&refresh.request, refresh.upstreamHead); err != nil {
		lookup.Abandon() // our own fields took it over the cap on fields
		return
	}
	refresh.passage.Begin(&refresh.request, x.passage.Client)
	refresh.passage.Route, refresh.ticket.Request = x.passage.Route, *x.asGateSees()
	refresh.ticket.Challengeable, refresh.ticket.Agent = false, nil
	refresh.composed, refresh.described, refresh.cache.background = true, true, true
	lookup.HandOver(&refresh.cache.lookup, &refresh.request)
	count.Add(1)
	x.conn.Spawn(refresh.refresh)
}

func (x *exchange) refresh(c *netedge.Conn) {
	x.conn = c
	defer x.proxy.cache.refreshing.Add(-1)
	defer x.end()
	err := x.takeSeat()
	if err == nil {
		err = x.forwardForCache()
	}
	if x.upstreamFailed(err) {
		x.cache.lookup.Fail()
	}
}

// showHeadToCache reports true if the reply ends here, as a stored one is to answer in its place.
func (x *exchange) showHeadToCache(reply *wire.Response, rest []byte) bool {
	p, u := &x.snapshot.cache, &x.cache
	if !u.fetching {
		if p.store != nil && cache.Unsafe(x.request.Method) {
			u.lookup.Invalidate(p.store, p.filters, &x.request, reply)
		}
		return false
	}
	if u.instead = u.lookup.Head(reply, &x.worker.parser, x.conn.Now()); u.instead == nil {
		return false
	}
	u.insteadOf, x.replyDone = reply.Status, true
	x.reusable = reply.Persistent && reply.Bodyless() && len(rest) == 0
	return true
}

// showBodyToCache fails if the rest of the reply is of use to nobody.
func (x *exchange) showBodyToCache(data []byte) error {
	u := &x.cache
	if u.lookup.Filling() {
		u.lookup.Body(data, x.replyDone, x.conn.Now())
	}
	if u.background && !u.lookup.Filling() && !x.replyDone {
		return errLeft
	}
	return nil
}

// fetchesForOthers reports whether the fetch goes on whatever its own client does, and until when.
func (x *exchange) fetchesForOthers() (until counters.Instant, ok bool) {
	lookup := &x.cache.lookup
	switch {
	case !x.cache.fetching || !lookup.Leads():
		return 0, false
	case lookup.Filling():
		return netedge.Never, true
	}
	return lookup.Deadline(), x.conn.Now() < lookup.Deadline()
}

// outliveClient swallows a failure to send to a client that has left, if the fetch is to go on.
func (x *exchange) outliveClient(err error) error {
	if err == nil || !x.conn.Broken() {
		return err
	}
	if _, ok := x.fetchesForOthers(); !ok {
		return err
	}
	x.toClient.Reset()
	return nil
}
