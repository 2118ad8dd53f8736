package gate

import (
	"math"
	"math/bits"
	"time"

	"seawall/counters"
	"seawall/l7/internal/classifier"
	"seawall/l7/internal/scheduler"
	"seawall/l7/internal/usage"
)

const (
	// cheapCost is the top of the cheapest class of request; each further class is four times as dear.
	cheapCost = 20 * time.Millisecond
	// groupLevels are the levels of a path that make a group: down to the cohort.
	groupLevels = 6
)

// rankWeights are the shares of the ranks, when all have requests waiting.
var rankWeights = [...]float64{classifier.Stranger: 2, classifier.Crawler: 1, classifier.Returning: 18, classifier.Member: 18}

// heavyShare is what heavy clients get beside the light ones of their rank. Under the shield they leave their rank too.
const heavyShare = 1.0 / 20

// demoted is the branch beside the ranks for what a rule has demoted. Its weight is as good as none.
var demoted = scheduler.Branch{ID: 2 * uint64(len(rankWeights)), Weight: 0.002}

// place finds a request's path in the tree, and judges its client and its group.
func (g *Gate) place(t *Ticket, now counters.Instant) {
	g.demand.advance(g.limiter.Typical(), now)
	class := g.classifier.Classify(&t.Evidence, g.pressure.horizon(now), now)
	t.rank, t.cohort, t.heavy = class.Rank, class.Cohort, g.isHeavy(t, &class)
	t.followsPage = class.FollowsPage && !t.heavy
	rank, kind := scheduler.Branch{ID: uint64(class.Rank), Weight: rankWeights[class.Rank]}, uint64(0)
	if !g.settings.Shield && class.Rank == classifier.Member {
		rank.ID = uint64(classifier.Returning) // without the shield there are only known clients and strangers
	}
	switch {
	case t.Demoted:
		rank = demoted
	case t.heavy:
		// It leaves its tier and cohort, or a copied cookie would make a crowd of everybody there.
		class = classifier.Class{Tier: math.MaxUint64, TierWeight: heavyShare / mostPenalty, FamiliarityWeight: 1, Network: class.Network, Client: class.Client}
		if g.settings.Shield {
			rank = scheduler.Branch{ID: rank.ID + uint64(len(rankWeights)), Weight: rank.Weight * heavyShare}
		}
	case class.Rank == classifier.Stranger && g.limiter.Familiar(t.Kind):
		kind = t.Kind // all others share one branch, or a fleet would gain by inventing paths
	}
	costClass := uint64(bits.Len64(uint64(t.cost/cheapCost))+1) / 2
	// The rank is mixed in so that a stranger's use never counts against its neighbours of another rank.
	t.entry.Path = [...]scheduler.Branch{
		rank,
		{ID: usage.Mix(rank.ID, t.Tenant)},
		{ID: uint64(t.Route)<<8 | costClass, Weight: 1},
		{ID: class.Tier, Weight: class.TierWeight},
		{ID: class.Familiarity, Weight: class.FamiliarityWeight},
		{ID: class.Cohort, Weight: 1},
		{ID: kind, Weight: 1},
		{ID: usage.Mix(class.Network, rank.ID)},
		{ID: class.Client},
	}
	for _, branch := range t.entry.Path[:groupLevels] {
		t.group = usage.Mix(t.group, branch.ID)
	}
	g.demand.asked.Add(t.group, t.cost)
	g.weigh(t, now)
	if !t.large && !t.isQuickAsset() {
		g.demand.asked.Add(smallGroupsOf(t.rank, false), t.cost)
		if g.isTiny(t) {
			g.demand.asked.Add(smallGroupsOf(t.rank, true), t.cost)
		}
	}
	// In a crowd the oldest have mostly been given up on.
	t.entry.NewestFirst = t.inCrowd || !g.settings.Shield && t.rank == classifier.Stranger
}
