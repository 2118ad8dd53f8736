package l7

import (
	"cmp"

	"seawall/counters"
	"seawall/l7/internal/accesslog"
	"seawall/l7/internal/browser"
	"seawall/l7/internal/classifier"
	"seawall/l7/internal/ladder"
	"seawall/l7/internal/screen"
	"seawall/l7/internal/shield"
	"seawall/l7/internal/top"
	"seawall/l7/internal/wire"
)

// statusLeft is logged for a request whose client left before any reply, as nginx does.
const statusLeft = 499

// account counts the request and frees its limits, once.
func (x *request) account() {
	if x.counted {
		return
	}
	x.counted = true
	if x.SentAt != 0 && x.UpstreamTime == 0 {
		x.UpstreamTime = x.Conn.Now().Sub(x.SentAt)
	}
	if !x.proxy.options.Unobserved {
		x.count()
	}
	if x.proxy.accessLog != nil {
		x.logAccess()
	}
	x.screen.Finish()
}

func (x *request) bodySize() int64 {
	if !x.Parsed {
		return 0
	}
	return max(x.BodySize, x.Body.Size())
}

func (x *request) count() {
	traffic, reason, outcome := &x.worker.traffic, x.Refusal.Reason, x.shield.Outcome()
	request := top.Request{Refused: reason != screen.None && !reason.UpstreamFault(), Upstream: x.UpstreamTime, BodySize: x.bodySize()}
	address := counters.AddrKey(x.Client, x.proxy.current.Load().ipv6Prefix)
	conduct := x.worker.top.Add(address, x.Client, request, x.Conn.Now())
	if request.BodySize > 0 {
		traffic.BodySize.observe(request.BodySize)
	}
	if x.SentAt != 0 {
		traffic.UpstreamTime.observe(x.UpstreamTime.Microseconds())
	}
	if outcome.QueueTime > 0 {
		traffic.QueueTime.observe(outcome.QueueTime.Microseconds())
	}
	if outcome.HasRank {
		x.countByRank(&outcome)
	}
	if x.cache.Status() == "hit" {
		traffic.CacheHits++
	}
	if x.Status != 0 {
		traffic.Passed[min(x.Status/100, 5)]++ // any higher status is an error too (RFC 9110 §15)
	} else if request.Refused && x.seemsGood(conduct, &outcome) {
		traffic.GoodRefused++
	}
	x.floods = outcome.Heavy || conduct.Insistent
	x.sample(&outcome)
}

// countByRank counts what became of a request that has a rank, and what a dry run kept from it.
func (x *request) countByRank(o *shield.Outcome) {
	done, dry := &x.worker.traffic.Ranks[o.Rank], &x.worker.traffic.DryRanks[o.Rank]
	switch {
	case x.Refusal.Reason == screen.Challenge:
		done.Challenged++
	case x.Refusal.Reason == screen.Overload:
		done.Refused++
	case x.Status != 0:
		done.Served++
	}
	if o.Waited && !o.Rehearsed {
		done.Waited++
	}
	if !o.DryRun {
		return
	}
	switch {
	case o.WouldEnd == ladder.Refuse, x.Refusal.Reason == screen.Overload:
		dry.Refused++
	case o.WouldEnd != ladder.Wait:
		dry.Challenged++
	default:
		dry.Served++
	}
	if o.Waited {
		dry.Waited++
	}
}

// seemsGood reports whether a refused client is probably a real person. A solved puzzle says nothing of that, and a steady
// address is also what a patient bot has.
func (x *request) seemsGood(conduct top.Conduct, o *shield.Outcome) bool {
	switch reason := x.Refusal.Reason; {
	case reason == screen.Denied && x.Refusal.Rule == "", conduct.Insistent, o.Heavy:
		return false
	case reason == screen.Malformed, reason == screen.Honeypot, reason == screen.BadSignature, reason == screen.Password, reason == screen.NoRoute:
		return false
	}
	rank := classifier.Stranger
	if x.mayBeKnown(o) {
		rank = x.shield.Rank()
	}
	if rank == classifier.Member || rank == classifier.Returning && o.HasVisits {
		return true
	}
	isSteady := conduct.Settled || rank == classifier.Returning && !o.HasPass
	return isSteady && x.Refusal.Rule == "" && rank != classifier.Crawler && x.Parsed && !browser.SaysRobot(x.Request.Request)
}

// mayBeKnown is false for most strangers, without the cost of working out a rank.
func (x *request) mayBeKnown(o *shield.Outcome) bool {
	if o.HasRank {
		return o.Rank != classifier.Stranger
	}
	if subject := x.screen.Subject(); subject.HasRank {
		return subject.Rank != classifier.Stranger
	}
	return x.Parsed && (o.HasVisits || x.Has(wire.Cookie|wire.Authorization) || x.screen.Allowed())
}

func (x *request) logAccess() {
	now := x.Conn.Now()
	entry := accesslog.Entry{
		Began: x.Loop.WallTime(x.Began, now), Client: x.Client, Status: cmp.Or(x.Status, x.OwnStatus, statusLeft),
		RequestSize: x.bodySize(), ReplySize: x.ReplySize, Duration: now.Sub(x.Began), Upstream: x.UpstreamTime,
		Cache: x.cache.Status(), Reason: x.Refusal.Reason.String(), Limit: x.Refusal.Limit, Cause: x.Refusal.CauseText(),
		Reference: x.Reference,
	}
	entry.Rule, _ = x.screen.Rule()
	if x.Parsed {
		// The query is left out, as it may hold a key or a token.
		entry.Method, entry.Host, entry.Path, entry.UserAgent = x.Method, x.Host, x.Path(), x.Named("user-agent")
	}
	if x.Route != nil {
		entry.Route = x.Route.Name
	}
	x.proxy.accessLog.Add(x.Conn.Loop(), &entry)
}
