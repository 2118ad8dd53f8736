package drill

import (
	"context"
	"errors"
	"net/http"
	"time"
)

const (
	// botPatience outlasts Seawall's default queue timeout, so that bots do not shorten a queue by leaving it.
	botPatience = 2500 * time.Millisecond
	// floodSlots has room for every connection of a flood, so that it tests the queue and not the slots.
	floodSlots = 9000
	botnet     = 2000
	usualCost  = (searchCost + (searchEvery-1)*pageCost) / searchEvery
)

// flood is whole, ordinary requests, from addresses that keep to a schedule however the site fares.
type flood struct {
	every time.Duration // between one address's requests
	mixed bool          // the regulars' mix, in place of searches only
	// warmUpEvery, if set, is the time between one address's pages during the warm-up.
	warmUpEvery time.Duration
}

// overloads are the attacks that break no limit.
func overloads() []Attack {
	searches := flood{every: botnet * searchCost / (10 * Workers)}
	mix := flood{every: botnet * usualCost / (5 * Workers), mixed: true}
	patient := func(f flood) flood {
		f.warmUpEvery = 5 * time.Second
		return f
	}
	return []Attack{
		searches.from(botnet, Attack{Name: "wide botnet, searches"}),
		mix.from(botnet, Attack{Name: "wide botnet, the visitors' mix", Challenge: true}),
		// Under the usual rate, four addresses could barely fill the origin.
		flood{every: time.Second / 80}.from(4, Attack{Name: "four addresses, searches", Rate: 100}),
		flood{every: time.Second / regularRate, warmUpEvery: time.Second / regularRate}.
			from(200, Attack{Name: "one tenant's runaway script", Tenants: true}),
		{Name: "slow readers that come back", Overload: true, connections: 6000, addresses: 6000, window: 4096,
			play: keepReadingSlowly},
		patient(searches).from(botnet, Attack{Name: "patient botnet, searches", Patient: true}),
		patient(mix).from(botnet, Attack{Name: "patient botnet, the visitors' mix", Patient: true, Challenge: true}),
	}
}

func (f flood) from(addresses int, a Attack) Attack {
	a.flood, a.Overload, a.Slots = &f, true, floodSlots
	a.addresses, a.connections = addresses, addresses*f.connsPerBot()
	return a
}

func (f flood) connsPerBot() int { return int(botPatience/f.every) + 1 }

// flood plays f until ctx ends. Its bots ask as visitors do, but solve no challenge.
func (r *run) flood(ctx context.Context, f *flood) {
	bots := make([]*visitor, r.plan.Attack.addresses)
	for i := range bots {
		bots[i] = r.newVisitor(attackerCrowd, r.firstAttacker+i, f.connsPerBot())
		bots[i].counter = r.score
		defer bots[i].leave()
	}
	if f.warmUpEvery > 0 {
		r.pace(ctx, len(bots), f.warmUpEvery, -r.plan.WarmUp, 0, func(n int, due time.Time) {
			_ = bots[n%len(bots)].visit(ctx, numbered(PagePath, attackerCrowd, n), due.Add(Patience)) // the warm-up does not count
		})
	}
	r.pace(ctx, len(bots), f.every, 0, r.plan.Duration+Patience, func(n int, due time.Time) {
		path := searchPath
		if f.mixed {
			path = usualPath(n, len(bots))
		}
		var refused refusal
		switch err := bots[n%len(bots)].visit(ctx, numbered(path, attackerCrowd, n), due.Add(botPatience)); {
		case err == nil:
			r.score.answered(http.StatusOK)
		case errors.As(err, &refused):
			r.score.answered(refused.status)
		default:
			r.score.unanswered(err)
		}
	})
}
