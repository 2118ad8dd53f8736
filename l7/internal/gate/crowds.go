package gate

import (
	"math"
	"time"

	"seawall/counters"
	"seawall/l7/internal/classifier"
	"seawall/l7/internal/limiter"
	"seawall/l7/internal/usage"
)

const (
	// demandHalfLife is how fast a crowd or a heavy client is forgiven.
	demandHalfLife = 2 * time.Second
	// fewRequests are never a crowd, nor a heavy client, whatever they cost.
	fewRequests = 4
	// A group is a crowd once what it has asked for in vain would take half the upstream one request's time, or leastBacklog.
	leastBacklog = 250 * time.Millisecond
	// A crowd's requests count as many times dearer as it is larger than that, up to mostPenalty.
	mostPenalty, mostAssetPenalty = 32, 2
	// From these parts of the upstream a client is heavy, and a group large or tiny.
	heavyFrom, largeFrom = 0.1, 0.25
	tinyUpTo             = 1.0 / mostPenalty
)

// demand tells the parties that flood from those that do not, by what they ask for rather than by who they are.
type demand struct {
	// asked is all that each client and group has asked for; unmet is what each group has not got.
	asked, unmet usage.Sketch
	// now is the sketches' clock, and stood so at the real time seen. A steady demand sums to span's worth.
	now, seen counters.Instant
	span      time.Duration
}

func newDemand() demand {
	return demand{asked: usage.Sketch{Cells: 1 << 16, HalfLife: demandHalfLife}, unmet: usage.Sketch{Cells: 1 << 12, HalfLife: demandHalfLife}}
}

// advance lets time pass more slowly before slow pages, where a few seconds hold too few requests to judge by.
func (d *demand) advance(typical time.Duration, now counters.Instant) {
	if now <= d.seen && d.span != 0 {
		return
	}
	halfLife := float64(max(demandHalfLife, fewRequests*typical))
	d.now = d.now.Add(time.Duration(float64(now.Sub(d.seen)) * float64(demandHalfLife) / halfLife))
	d.seen, d.span = now, time.Duration(halfLife/math.Ln2)
	d.asked.Advance(d.now)
	d.unmet.Advance(d.now)
}

// crowding is what is known of a ticket's client and group.
type crowding struct {
	// group names its path down to the cohort.
	group, cohort uint64
	// queuedAt is on the clock of the demand.
	queuedAt counters.Instant
	// heavy is set if its client alone asks for much.
	heavy bool
	// followsPage is set for an asset, without which the time spent on its page is lost.
	followsPage bool
	// large is set if its group does. It then takes no seat beyond those that keep the upstream busy.
	large bool
	// inCrowd is set if its group is being made to wait, and hopeless if the upstream cannot catch up with that.
	inCrowd, hopeless bool
}

// isHeavy counts a request against its client.
func (g *Gate) isHeavy(t *Ticket, class *classifier.Class) bool {
	g.demand.asked.Add(class.Client, t.cost)
	asked := g.demand.asked.Recent(class.Client)
	if class.Basis == classifier.NoHistory && t.Cookie.ID != 0 && t.Work == 0 {
		// New cookies are free, so all those of one address count together too. A proof of work steps out of that.
		cookiesOfAddress := usage.Mix(t.Address, 1)
		g.demand.asked.Add(cookiesOfAddress, t.cost)
		asked = max(asked, g.demand.asked.Recent(cookiesOfAddress))
	}
	share := heavyFrom
	switch {
	case class.Rank == classifier.Crawler:
		share = largeFrom // it is a whole search engine, and its rank is light already
	case !g.settings.Shield:
		share /= 2 // there it only goes behind the others of its rank, so it can be found sooner
	}
	return asked > g.demandOf(share, t.cost)
}

// demandOf returns what a party has lately asked for, if that is a given share of the upstream.
func (g *Gate) demandOf(share float64, cost time.Duration) time.Duration {
	return max(time.Duration(share*float64(g.timesBreadth(g.demand.span))), fewRequests*cost)
}

// smallGroupsOf names the account of all small groups of a rank, or of the tiny ones among them. They count as large if together
// they ask for twice what one may, or a fleet would gain by splitting itself up. The tiny ones are not judged by the others' demand.
func smallGroupsOf(rank classifier.Rank, onlyTiny bool) uint64 {
	if onlyTiny {
		return usage.Mix(uint64(rank), math.MaxUint16)
	}
	return usage.Mix(uint64(rank), math.MaxUint32)
}

// weigh judges a ticket's group. A ticket that was once large stays so.
func (g *Gate) weigh(t *Ticket, now counters.Instant) {
	unmet, overloaded := g.demand.unmet.Recent(t.group), g.pressure.overloaded(now)
	size := float64(unmet) / float64(max(g.timesBreadth(max(t.cost, leastBacklog))/2, fewRequests*t.cost))
	t.entry.Penalty = min(max(size, 1), mostPenalty)
	if t.followsPage {
		t.entry.Penalty = min(t.entry.Penalty, mostAssetPenalty)
	}
	// Beside a flood, a group that was merely caught up in its start is no crowd.
	t.inCrowd = overloaded && (size >= 1 && t.rank != classifier.Member && unmet >= g.demand.unmet.Total()/mostPenalty || t.heavy)
	t.hopeless = t.inCrowd && (t.heavy || t.rank == classifier.Stranger) && unmet > g.timesBreadth(g.patience()+t.cost)
	t.large = t.large || t.inCrowd
	if t.large || t.rank == classifier.Member || !g.pressure.contended(now) || t.isQuickAsset() || g.limiter.IsQuick(t.cost) {
		return
	}
	large := g.demandOf(largeFrom, t.cost)
	t.large = g.demand.asked.Recent(t.group) > large || g.demand.asked.Recent(smallGroupsOf(t.rank, g.isTiny(t))) > 2*large
}

func (g *Gate) isTiny(t *Ticket) bool {
	return float64(g.demand.asked.Recent(t.group)) < tinyUpTo*float64(g.timesBreadth(g.demand.span))
}

func (t *Ticket) isQuickAsset() bool { return t.Purpose == limiter.Asset && t.cost < cheapCost }

// timesBreadth returns the work that the whole upstream does in a time.
func (g *Gate) timesBreadth(d time.Duration) time.Duration {
	return time.Duration(float64(d) * g.limiter.Breadth())
}
