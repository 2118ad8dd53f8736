package fleet

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"seawall/bench/internal/loopback"
)

// flood is when a botnet asks, and for what.
type flood struct {
	start    time.Time
	rate     float64       // views a second, at full strength
	growth   time.Duration // that it takes to get there
	patience time.Duration // of a bot
	page     func() string
	record   func(result outcome, lag time.Duration)
}

// flood starts views at random moments until ctx ends, and returns when the last has ended.
func (b *botnet) flood(ctx context.Context, f flood) {
	var bots sync.WaitGroup
	defer bots.Wait()
	patience := f.patience
	if b.climbs {
		patience *= 2 // so that none gives up halfway
	}
	for due := f.start; sleepUntil(ctx, due); due = due.Add(time.Duration(rand.ExpFloat64() / f.rate * float64(time.Second))) {
		if f.growth > 0 && rand.N(f.growth) > due.Sub(f.start) {
			continue
		}
		bots.Go(func() {
			lag := time.Since(due)
			c, isNew := b.next()
			result := b.site.view(ctx, c, f.page(), due.Add(patience))
			if isNew {
				b.gather(c)
			}
			if ctx.Err() == nil {
				f.record(result, lag)
			}
		})
	}
}

// Flood sets a fleet that needs no warm-up on a server of the caller's, at rate views a second, until
// ctx ends or for longestDrill. It returns what the fleet got, and the most that a view was behind its time.
func Flood(ctx context.Context, to *loopback.Port, f Fleet, rate float64, patience time.Duration, pages []string) (Tally, time.Duration, error) {
	failing, abort := context.WithCancelCause(context.WithoutCancel(ctx))
	defer abort(nil)
	ctx, cancel := context.WithTimeout(ctx, longestDrill)
	defer cancel()
	defer context.AfterFunc(failing, cancel)()
	var score scoreboard
	b := botnet{Fleet: f, site: &site{nodes: []*loopback.Port{to}, abort: abort}}
	b.flood(ctx, flood{start: time.Now(), rate: rate, patience: patience, page: func() string { return pick(pages) }, record: score.bot})
	return score.result.Fleet, score.result.Lag, context.Cause(failing)
}
