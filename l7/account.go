package l7

import (
	"bytes"
	"time"

	"seawall/counters"
	"seawall/l7/internal/accesslog"
	"seawall/l7/internal/classifier"
	"seawall/l7/internal/ladder"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/top"
)

// statusLeft is logged for a request whose client left before any reply, as nginx does.
const statusLeft = 499

// timing is what the accounts need to know of an exchange.
type timing struct {
	began, sentAt           counters.Instant
	upstreamTime, queueTime time.Duration
	// ownStatus is that of a reply that Seawall made, and replySize the length of its or a stored body.
	ownStatus, replySize int
	fromCache            bool
}

// account ends the passage and counts the request, once the upstream has done its part.
func (x *exchange) account() {
	if !x.begun {
		return
	}
	x.begun = false
	if x.sentAt != 0 && x.upstreamTime == 0 {
		x.upstreamTime = x.conn.Now().Sub(x.sentAt)
	}
	x.reportSpared()
	if x.fromCache {
		x.creditCacheHit()
	}
	if !x.proxy.options.Unobserved {
		x.count()
	}
	if x.proxy.accessLog != nil {
		x.logAccess()
	}
	x.snapshot.screen.Finish(&x.passage, x.status, x.conn.Now())
}

func (x *exchange) bodySize() int64 {
	if !x.parsed {
		return 0
	}
	return max(x.request.BodySize, x.requestBody.Size())
}

// creditCacheHit gives the client the history that a reply from the upstream would have.
func (x *exchange) creditCacheHit() {
	if g := x.gate(); g != nil {
		x.rank, x.ranked = g.Served(x.asGateSees(), x.conn.Now()), true
	}
}

// countByRank counts what became of a request that has a rank, and what a dry run kept from it.
func (x *exchange) countByRank() {
	traffic := &x.worker.traffic
	done, dry := &traffic.Ranks[x.rank], &traffic.DryRanks[x.rank]
	switch {
	case x.passage.Refusal.Reason == screen.Challenge:
		done.Challenged++
	case x.passage.Refusal.Reason == screen.Overload:
		done.Refused++
	case x.status != 0:
		done.Served++
	}
	if x.waited && !x.rehearsed {
		done.Waited++
	}
	if !x.snapshot.shield.dryRun {
		return
	}
	switch {
	case x.wouldEnd == ladder.Refuse, x.passage.Refusal.Reason == screen.Overload:
		dry.Refused++
	case x.wouldEnd != ladder.Wait:
		dry.Challenged++
	default:
		dry.Served++
	}
	if x.waited {
		dry.Waited++
	}
}

func (x *exchange) count() {
	w, reason := x.worker, x.passage.Refusal.Reason
	request := top.Request{
		Refused:  reason != screen.None && reason != screen.UpstreamError && reason != screen.UpstreamTimeout,
		Upstream: x.upstreamTime, BodySize: x.bodySize(),
	}
	address := counters.AddrKey(x.passage.Client, x.snapshot.ipv6Prefix)
	settled := w.top.Add(address, x.passage.Client, request, x.conn.Now())
	if request.BodySize > 0 {
		w.traffic.BodySize.observe(request.BodySize)
	}
	if x.sentAt != 0 {
		w.traffic.UpstreamTime.observe(x.upstreamTime.Microseconds())
	}
	if x.queueTime > 0 {
		w.traffic.QueueTime.observe(x.queueTime.Microseconds())
	}
	if x.ranked {
		x.countByRank()
	}
	if x.fromCache {
		w.traffic.CacheHits++
	}
	if x.status != 0 {
		w.traffic.Passed[x.status/100]++
	} else if request.Refused && x.wasInGoodStanding(settled) {
		w.traffic.GoodRefused++
	}
}

// wasInGoodStanding looks only at what is at hand, since refusals must stay cheap.
func (x *exchange) wasInGoodStanding(settled bool) bool {
	switch x.passage.Refusal.Reason {
	case screen.Denied, screen.Malformed, screen.Honeypot, screen.BadSignature:
		return false
	}
	return settled || x.passedChallenge || x.ranked && x.rank != classifier.Stranger || x.passage.HasToken()
}

func (x *exchange) logAccess() {
	p, r, now := &x.passage, &x.request, x.conn.Now()
	entry := accesslog.Entry{
		Began: x.worker.wallTime(x.began, now), Client: p.Client, Status: statusLeft, RequestSize: x.bodySize(),
		ReplySize: int64(x.replySize), Duration: now.Sub(x.began), Upstream: x.upstreamTime, Cache: x.cache.forwarded,
	}
	switch {
	case x.fromCache:
		entry.Status, entry.Cache = x.status, "hit"
	case x.status != 0:
		entry.Status, entry.ReplySize = x.status, x.replyBody.Size()
	case x.ownStatus != 0:
		entry.Status = x.ownStatus
	}
	if x.parsed {
		// The query is left out, as it may hold a key or a token.
		entry.Path, _, _ = bytes.Cut(r.Target, []byte{'?'})
		entry.Method, entry.Host, entry.UserAgent = r.Method, r.Host, fieldNamed(r, "user-agent")
	}
	if p.Route != nil {
		entry.Route = p.Route.Name
	}
	if p.Refusal.Reason != screen.None {
		entry.Reason, entry.Limit = p.Refusal.Reason.String(), p.Refusal.Limit
	}
	x.proxy.accessLog.Add(x.conn.Loop(), &entry)
}
